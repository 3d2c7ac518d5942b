"""A session's entries in the database. One process at a time writes a session."""

import os
import sqlite3
import time
from collections.abc import Iterable, Sequence
from typing import Literal

import msgspec

from neo_tui.agent.messages import Prompt
from neo_tui.config.errors import NeoError, UsageError
from neo_tui.config.paths import Place
from neo_tui.session.catalog import Summary, title_from
from neo_tui.session.entries import Entry, Spend, decode_entry, kind_of
from neo_tui.session.events import Recorded
from neo_tui.session.search import index
from neo_tui.store.database import Database, describe, is_damage, transaction
from neo_tui.store.locks import Lock
from neo_tui.store.repositories import repository_id, storable

Kind = Literal["chat", "run", "subagent", "supervisor"]
END = 2**62


class NotSaved(NeoError):
    """The entries are kept in memory, and are saved with the next ones."""


class Deleted(NeoError):
    pass


def claim(session_id: str) -> Lock:
    return Lock(f"session-{session_id}", f"Session {session_id} is open in another neo.")


def read_entries(
    db: Database,
    session_id: str,
    start: int = 0,
    stop: int = END,
    kinds: Sequence[type[Entry]] = (),
    last: int = -1,
) -> list[Recorded]:
    """In order: those from `start` up to `stop`, of these kinds if any, and only the `last` few."""
    of_kinds = f"AND kind IN ({', '.join('?' * len(kinds))})" if kinds else ""
    rows = db.execute(
        "SELECT position, body FROM entries WHERE session_id = ? AND position >= ? AND position < ?"
        f" {of_kinds} ORDER BY position DESC LIMIT ?",
        (session_id, start, stop, *map(kind_of, kinds), last),
    ).fetchall()
    return [Recorded(position, decode_entry(body)) for position, body in reversed(rows)]


class Log:
    """Nothing is stored until the first entry, so that an unused session leaves no trace."""

    def __init__(
        self, db: Database, place: Place, model: str, kind: Kind = "chat", parent: str | None = None
    ) -> None:
        self.id = os.urandom(6).hex()
        self.title = ""
        self.model = model
        self.spend = Spend()
        self.length = 0
        self._db, self._place, self._kind, self._parent = db, place, kind, parent
        self._repository: int | None = None
        self._lock: Lock | None = None
        self._unsaved: list[Recorded] = []

    @classmethod
    def reopen(cls, db: Database, place: Place, id: str, kind: Kind = "chat") -> "Log":
        lock = claim(id)
        row = db.execute(
            f"SELECT {', '.join(Summary._fields)}, kind, repository_id, (SELECT max(position) + 1"
            " FROM entries WHERE session_id = :id) AS length FROM sessions WHERE id = :id",
            {"id": id},
        ).fetchone()
        if row is None:
            lock.close()
            raise Deleted(f"Session {id} has been deleted.")
        if row["kind"] != kind:
            lock.close()
            whose = f"Session {id} is a {row['kind']}'s."
            raise UsageError(f"{whose} `neo sessions show {id}` prints it.")
        log = cls(db, place, row["model"], kind)
        log.id, log.title, log.length = id, row["title"], row["length"]
        log.spend = Spend(row["cost_usd"], row["unpriced"])
        log._repository, log._lock = row["repository_id"], lock
        return log

    @property
    def unsaved(self) -> bool:
        """Whether some entries are only in memory, because saving them failed."""
        return bool(self._unsaved)

    def append(self, entries: Iterable[Entry]) -> None:
        """All in one transaction, with any that an earlier failure left behind."""
        for entry in entries:
            if isinstance(entry, Prompt) and not self.title and entry.typed.strip():
                self.title = title_from(entry.typed)
            self._unsaved.append(Recorded(self.length, entry))
            self.length += 1
        if not self.length:
            return
        try:
            self._lock = self._lock or claim(self.id)
            self._repository = self._repository or repository_id(self._db, self._place)
            with transaction(self._db):
                self._write(self._repository)
        except (sqlite3.Error, OSError) as error:
            cause = f". {describe(error)}" if is_damage(error) else f": {error}."
            raise NotSaved(f"This session cannot be saved{cause}") from None
        self._unsaved.clear()

    def read(
        self, start: int = 0, stop: int = END, kinds: Sequence[type[Entry]] = (), last: int = -1
    ) -> list[Recorded]:
        found = read_entries(self._db, self.id, start, stop, kinds, last) + [
            each
            for each in self._unsaved
            if start <= each.position < stop and (not kinds or type(each.entry) in kinds)
        ]
        return found[-last:] if last > 0 else found

    def close(self) -> None:
        if self._lock:
            self._lock.close()
            self._lock = None

    def _write(self, repository: int) -> None:
        now = time.time()
        session = (self.id, self._kind, self._parent, repository, storable(self._place.cwd))
        self._db.execute(
            "INSERT INTO sessions (id, kind, parent_id, repository_id, cwd, title, model, cost_usd,"
            " unpriced, created_at, updated_at) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)"
            # Another process may have renamed it, so a title is only ever filled in.
            " ON CONFLICT (id) DO UPDATE SET title = coalesce(nullif(title, ''), excluded.title),"
            " model = excluded.model, cost_usd = excluded.cost_usd, unpriced = excluded.unpriced,"
            " updated_at = excluded.updated_at",
            (*session, self.title, self.model, self.spend.usd, self.spend.unpriced, now, now),
        )
        for each in self._unsaved:
            body = msgspec.json.encode(each.entry).decode()
            added = self._db.execute(
                "INSERT INTO entries (session_id, position, kind, body, created_at)"
                " VALUES (?, ?, ?, ?, ?)",
                (self.id, each.position, kind_of(each.entry), body, now),
            )
            if self._kind != "subagent":  # What it found is in its report to the parent.
                index(self._db, added.lastrowid or 0, repository, each.entry)
