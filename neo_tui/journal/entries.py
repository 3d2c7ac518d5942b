"""Write and read the journal."""

import json
import math
import sqlite3
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple, TypeVar

from neo_tui.config.format import iso_time
from neo_tui.store.database import Database
from neo_tui.store.repositories import repository_path

T = TypeVar("T")

MAX_TEXT = 2_000
# Matches a run and, if it is a pipeline, its steps.
RUN_CONDITION = "run_id IN (SELECT :run_id UNION ALL SELECT id FROM runs WHERE parent_id = :run_id)"
# A step's entry is left out, since its pipeline reports for it. A webhook's own would loop.
_FROM_EVENTS = """FROM journal WHERE id > :after AND type NOT LIKE 'webhook.%' AND (
    :types = '[]' OR EXISTS (
        SELECT 1 FROM json_each(:types) AS event
        WHERE instr(journal.type || '.', event.value || '.') = 1
    )
) AND json_extract(data, '$.parent_id') IS NULL"""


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


_COLUMNS = ", ".join(JournalEntry._fields)


def mask_for_origin(db: Database, origin: Origin, value: T) -> T:
    """Mask what is to be stored about a repository or a run, with that checkout's secrets."""
    from neo_tui.masking.masker import masker_at  # A listing does not need it.

    run = db.execute("SELECT cwd FROM runs WHERE id = ?", (origin.run_id,)).fetchone()
    folder = run["cwd"] if run else repository_path(db, origin.repository_id)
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
    db: Database,
    type: str | Sequence[str] | None = None,
    after: int = 0,
    last: int = -1,
    run_id: str | None = None,
    *,
    only: Sequence[str] = (),
    without: Sequence[str] = (),
    supervisor: str | None = None,
    since: float = 0,
    until: float = math.inf,
) -> list[JournalEntry]:
    """Return entries, oldest first.

    A `type` covers its subtypes: `budget` finds `budget.raised`. `only` and `without` name exact
    types, which is quicker. `supervisor` is a supervisor's agent name.
    """
    values: dict[str, object] = {"after": after, "last": last, "since": since, "until": until}
    values |= {"run_id": run_id, "supervisor": supervisor}

    def bind(name: str, texts: Sequence[str]) -> list[str]:
        values.update({f"{name}{number}": text for number, text in enumerate(texts)})
        return [f":{name}{number}" for number in range(len(texts))]

    types = bind("type", [type] if isinstance(type, str) else type or ())
    filters = {
        " OR ".join(f"instr(type || '.', {each} || '.') = 1" for each in types): types,
        f"type IN ({', '.join(bind('only', only))})": only,
        f"type NOT IN ({', '.join(bind('without', without))})": without,
        "agent GLOB 'supervisor:*' AND agent = :supervisor": supervisor,  # as the index has it
        RUN_CONDITION: run_id,
    }
    where = "".join(f" AND ({condition})" for condition, given in filters.items() if given)
    # SQLite would rather scan all the entries past `after`, to save itself a sort.
    index = "INDEXED BY journal_by_supervisor" if supervisor and only else ""
    rows = db.execute(
        f"SELECT {_COLUMNS} FROM journal {index} WHERE id > :after{where}"
        " AND at BETWEEN :since AND :until ORDER BY id DESC LIMIT :last",
        values,
    ).fetchall()
    return list(map(_from_row, reversed(rows)))


def newest_entry_id(db: Database) -> int:
    """Return the id of the newest entry. It never decreases, even when entries are erased."""
    row = db.execute("SELECT seq FROM sqlite_sequence WHERE name = 'journal'").fetchone()
    return int(row[0]) if row else 0


def last_id_before(db: Database, moment: float) -> int:
    """Return the id of the last entry before a time, since the journal has no index by time."""
    query = "SELECT id FROM journal WHERE at < ? ORDER BY id DESC LIMIT 1"
    row = db.execute(query, (moment,)).fetchone()
    return int(row[0]) if row else 0


def next_event(
    db: Database, after: int, types: Sequence[str]
) -> tuple[JournalEntry, int | None] | None:
    """Return the next entry for other programs, and its repository's id. No `types` means all."""
    query = f"SELECT {_COLUMNS}, repository_id {_FROM_EVENTS} ORDER BY id LIMIT 1"
    row = db.execute(query, {"after": after, "types": json.dumps(types)}).fetchone()
    return (_from_row(row), row["repository_id"]) if row else None


def count_events(db: Database, after: int, types: Sequence[str]) -> int:
    values = {"after": after, "types": json.dumps(types)}
    return int(db.execute(f"SELECT count(*) {_FROM_EVENTS}", values).fetchone()[0])


def list_run_sessions(db: Database, run_id: str) -> list[str]:
    """Return the ids of all the sessions that a run has had."""
    query = "SELECT DISTINCT session_id FROM journal WHERE run_id = ? AND session_id IS NOT NULL"
    return [id for (id,) in db.execute(query, (run_id,))]


def find_session_run(db: Database, session_id: str) -> str | None:
    """Return the id of the run that a session has worked for, if any."""
    query = "SELECT run_id FROM journal WHERE run_id IS NOT NULL AND session_id = ? LIMIT 1"
    row = db.execute(query, (session_id,)).fetchone()
    return row[0] if row else None


def erase_run(db: Database, run_id: str) -> None:
    """Erase a run's entries, except its costs."""
    db.execute("DELETE FROM journal WHERE run_id = ? AND type != 'cost'", (run_id,))


def erase_session(db: Database, session_id: str) -> None:
    """Erase the entries that may quote a session: those of its turns and tool calls."""
    db.execute(
        "DELETE FROM journal WHERE session_id = ? AND (type GLOB 'tool*' OR type GLOB 'turn*')",
        (session_id,),
    )


def _from_row(row: sqlite3.Row) -> JournalEntry:
    return JournalEntry._make([*row[: len(JournalEntry._fields) - 1], json.loads(row["data"])])
