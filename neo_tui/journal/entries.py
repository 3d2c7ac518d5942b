"""Write and read the journal."""

import json
import sqlite3
import time
from contextlib import suppress
from typing import Any, NamedTuple, TypeVar

from neo_tui.config.format import iso_time
from neo_tui.store.database import Database

T = TypeVar("T")

MAX_TEXT = 2_000
# Matches a run and, if it is a pipeline, its steps.
RUN_CONDITION = "run_id IN (SELECT :run_id UNION ALL SELECT id FROM runs WHERE parent_id = :run_id)"


class Origin(NamedTuple):
    """Who an entry is about."""

    repository_id: int | None = None
    session_id: str | None = None
    agent: str | None = None
    run_id: str | None = None


class JournalEntry(NamedTuple):
    id: int
    at: float
    type: str
    text: str
    session_id: str | None
    agent: str | None
    run_id: str | None
    data: dict[str, Any]

    def as_json(self) -> dict[str, object]:
        return self._asdict() | {"at": iso_time(self.at)}


def mask_for_origin(db: Database, origin: Origin, value: T) -> T:
    """Mask what is to be stored about a repository or a run, with that checkout's secrets."""
    from neo_tui.masking.masker import masker_at  # A listing does not need it.

    (folder,) = db.execute(
        "SELECT coalesce((SELECT cwd FROM runs WHERE id = ?),"
        " (SELECT path FROM repositories WHERE id = ?))",
        (origin.run_id, origin.repository_id),
    ).fetchone()
    return masker_at(folder).mask_all(value)


def write(db: Database, origin: Origin, type: str, text: str, **data: object) -> int:
    text, data = mask_for_origin(db, origin, (text, data))
    added = db.execute(
        "INSERT INTO journal (at, type, text, data, repository_id, session_id, agent, run_id)"
        " VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
        (time.time(), type, text[:MAX_TEXT], json.dumps(data), *origin),
    )
    return added.lastrowid or 0


def try_write(db: Database, origin: Origin, type: str, text: str, **data: object) -> None:
    """Write an entry if possible. A full disk must not stop the work that it describes."""
    with suppress(sqlite3.OperationalError):
        write(db, origin, type, text, **data)


def read(
    db: Database, type: str | None = None, after: int = 0, last: int = -1, run_id: str | None = None
) -> list[JournalEntry]:
    """Return entries, oldest first. A type covers its subtypes: `budget` finds `budget.raised`."""
    of_run = f"AND {RUN_CONDITION}" if run_id else ""
    rows = db.execute(
        f"SELECT {', '.join(JournalEntry._fields)} FROM journal WHERE id > :after {of_run}"
        " AND (:type IS NULL OR instr(type || '.', :type || '.') = 1) ORDER BY id DESC LIMIT :last",
        {"after": after, "type": type, "last": last, "run_id": run_id},
    ).fetchall()
    return [JournalEntry._make([*row[:-1], json.loads(row["data"])]) for row in reversed(rows)]
