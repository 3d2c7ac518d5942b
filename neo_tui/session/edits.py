"""Checkpoint the calls that can change files."""

import asyncio
import sqlite3
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import asynccontextmanager, closing, suppress
from pathlib import Path

from neo_tui.config.errors import NeoError
from neo_tui.config.paths import Place, cache_dir, write_private
from neo_tui.repo.checkpoints.checkpoints import Checkpoints
from neo_tui.repo.checkpoints.prune import prune
from neo_tui.repo.checkpoints.values import Change, Mark
from neo_tui.session.entries import Edited, Restored, decode_entry
from neo_tui.store.database import Database, connect
from neo_tui.tools.workspace import Workspace

SENDING_SECONDS = 0.1


class Recorder:
    def __init__(
        self, workspace: Workspace, place: Place, repository: int, wanted: bool = True
    ) -> None:
        self.wanted = wanted
        self.checkpoints = Checkpoints(place, str(repository))
        self._workspace, self._repository = workspace, repository
        self._priming: asyncio.Task[None] | None = None
        self._closed = asyncio.Event()

    def prime(self, alert: Callable[[str], None], connected: Callable[[], Awaitable[None]]) -> None:
        """Make the slow first snapshot while the model thinks: sooner would delay the request."""
        if self.wanted and not self._priming:
            self._priming = asyncio.create_task(self._prime(alert, connected))

    @asynccontextmanager
    async def around(
        self, path: Path | None, save: Callable[[Edited], None]
    ) -> AsyncIterator[None]:
        """Of one file, or of the whole workspace. An interrupted call's changes are saved too."""
        mark = await self._workspace.call(_mark, self.checkpoints, path)
        try:
            yield
        finally:
            comparing = asyncio.ensure_future(self._workspace.call(_change, self.checkpoints, mark))
            try:
                await asyncio.shield(comparing)
            finally:
                if change := await comparing:
                    save(Edited(change))

    async def close(self) -> None:
        self._closed.set()
        await self._workspace.call(self.checkpoints.close)
        if self._priming:
            await self._priming

    async def _prime(
        self, alert: Callable[[str], None], connected: Callable[[], Awaitable[None]]
    ) -> None:
        with suppress(NeoError, OSError, sqlite3.Error):  # A call that needs it will say so.
            await connected()
            with suppress(TimeoutError):
                await asyncio.wait_for(self._closed.wait(), SENDING_SECONDS)
                return
            whole = await self._workspace.call(self.checkpoints.prime)
            if not (whole or self._closed.is_set()):
                alert(
                    "This folder is too large to checkpoint whole, or the disk is nearly full: "
                    "/undo may miss what commands do."
                )
            if not self._closed.is_set():
                await self._workspace.call(_prune_daily, self._repository)


def prune_checkpoints(db: Database, repository: int) -> None:
    """Erase the saved content that no session of this repository can restore any more."""

    def changes() -> Iterator[Change]:
        rows = db.execute(
            "SELECT body FROM sessions JOIN entries ON session_id = sessions.id"
            " WHERE repository_id = ? AND entries.kind IN ('edited', 'restored')"
            " ORDER BY entries.id DESC",
            (repository,),
        )
        for (body,) in rows:
            if isinstance(entry := decode_entry(body), Edited | Restored):
                yield entry.change

    prune(str(repository), changes())


def _prune_daily(repository: int) -> None:
    last = cache_dir() / f"pruned-{repository}"
    if not last.exists():
        write_private(last, b"")
    elif time.time() - last.stat().st_mtime > 86_400:
        last.touch()
        with closing(connect()) as db:
            prune_checkpoints(db, repository)


def _mark(checkpoints: Checkpoints, path: Path | None) -> Mark | Change:
    """On a full disk the call still runs, since it may be the one that makes room."""
    try:
        return checkpoints.before(path)
    except (NeoError, OSError) as error:
        return _unknown(error)


def _change(checkpoints: Checkpoints, mark: Mark | Change) -> Change:
    try:
        return checkpoints.after(mark) if isinstance(mark, Mark) else mark
    except (NeoError, OSError) as error:
        return _unknown(error)


def _unknown(error: Exception) -> Change:
    return Change(uncovered=(f"whatever a call changed that had no checkpoint ({error})",))
