"""Erase the checkpoints that have expired, or that no session can restore any more."""

import time
from collections.abc import Iterator
from contextlib import closing

from neo_tui.config.paths import cache_dir, write_private
from neo_tui.repo.checkpoints.links import KEPT_DAYS
from neo_tui.repo.checkpoints.prune import HISTORY_DAYS, prune_store
from neo_tui.repo.checkpoints.store import ObjectStore, stored_keys
from neo_tui.repo.checkpoints.values import ChangeSet, Checkpoint
from neo_tui.session.entries import FilesEdited, FilesRestored, decode_entry
from neo_tui.session.pending_edits import PendingEdits
from neo_tui.store.database import Database, connect

_DAY = 86_400


def prune_checkpoints(db: Database, repository: int) -> None:
    """Keep all of the last day's changes, and as much of the last month's as the limit allows."""
    register = PendingEdits(ObjectStore(str(repository)).folder)

    def changes(from_days: float, to_days: float) -> Iterator[ChangeSet]:
        now = time.time()
        rows = db.execute(
            "SELECT body FROM sessions JOIN entries ON session_id = sessions.id"
            " WHERE repository_id = ? AND entries.kind IN ('edited', 'restored')"
            " AND entries.created_at BETWEEN ? AND ? ORDER BY entries.id DESC",
            (repository, now - to_days * _DAY, now - from_days * _DAY),
        )
        for (body,) in rows:
            if isinstance(entry := decode_entry(body), FilesEdited | FilesRestored):
                yield entry.change

    def recent() -> Iterator[ChangeSet | Checkpoint]:
        for path, pending, is_live in register.all():
            query = "SELECT 1 FROM sessions WHERE id = ?"
            if is_live or db.execute(query, (pending.session,)).fetchone():
                yield pending.mark or pending.entry.change
            else:
                register.end(path)
        yield from changes(float("-inf"), 1)

    prune_store(str(repository), changes(1, HISTORY_DAYS), recent=recent())


def expire_checkpoints(repository: int) -> None:
    """Prune this repository once a day, and once a week those in which neo is not being opened."""
    for key in filter(str.isdigit, stored_keys()):
        last = cache_dir() / f"pruned-{key}"
        days = 1 if int(key) == repository else KEPT_DAYS
        if not last.exists():
            write_private(last, b"")
        elif time.time() - last.stat().st_mtime > days * _DAY:
            last.touch()
            with closing(connect()) as db:
                prune_checkpoints(db, int(key))
        store = ObjectStore(key)
        register = PendingEdits(store.folder)
        register.remove_expired()
        # A call that was cut short needs the links that its process held.
        if not any(pending.mark and not is_live for _, pending, is_live in register.all()):
            store.links.release_abandoned()
