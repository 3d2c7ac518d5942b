"""List and find saved sessions. Kept light, since `neo sessions` loads little else."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from neo_tui.config.errors import UsageError
from neo_tui.config.paths import Place
from neo_tui.config.wording import one_line
from neo_tui.store.database import Database
from neo_tui.store.ids import by_prefix
from neo_tui.store.repositories import in_repository, storable

TITLE_LENGTH = 80


class Summary(NamedTuple):
    id: str
    title: str
    cwd: str
    model: str
    cost_usd: float
    unpriced: int
    updated_at: float


_SELECT = f"SELECT {', '.join(Summary._fields)} FROM sessions"
_CHATS = f"{_SELECT} WHERE kind = 'chat'"
# SQLite writes a long listing several times as fast as Python would.
_SELECT_JSON = """SELECT json_object(
    'id', id, 'title', title, 'cwd', cwd, 'model', model,
    'cost_usd', CASE unpriced WHEN 0 THEN round(cost_usd, 6) END,
    'updated_at', strftime('%Y-%m-%dT%H:%M:%SZ', CAST(updated_at AS INTEGER), 'unixepoch')
) FROM sessions"""


def list_sessions(db: Database, place: Place | None) -> list[Summary]:
    """Newest first: those of one repository, or with no place, all."""
    return list(sessions_that_may_hold(db, place, ""))


def list_sessions_json(db: Database, place: Place | None) -> Iterator[str]:
    """`list_sessions`, each as JSON text."""
    where = in_repository(db, place) if place else "1"
    rows = db.execute(f"{_SELECT_JSON} WHERE kind = 'chat' AND {where} ORDER BY updated_at DESC")
    return (row[0] for row in rows)


def session_json(db: Database, id: str) -> dict[str, Any]:
    return dict(json.loads(db.execute(f"{_SELECT_JSON} WHERE id = ?", (id,)).fetchone()[0]))


def sessions_that_may_hold(db: Database, place: Place | None, word: str) -> Iterator[Summary]:
    """`list_sessions`, read as it is needed, less those that plainly lack a word in lower case.

    SQLite knows the case only of ASCII, so it lets any other title through.
    """
    where = in_repository(db, place) if place else "1"
    if word:
        texts = ["title"] if place else ["title", "cwd"]
        tests = [f"{column} LIKE :word" for column in ("id", *texts)]
        # Not ASCII: more bytes than characters, beyond the two of a long title's ellipsis.
        tests += [f"length(CAST({t} AS BLOB)) > length({t}) + 2 * ({t} LIKE '%…')" for t in texts]
        where += f" AND ({' OR '.join(tests)})"
    pattern = f"%{storable(word[:TITLE_LENGTH]).replace('%', '_')}%"
    cursor = db.cursor()
    cursor.row_factory = None  # Plain tuples are quicker.
    cursor.execute(f"{_CHATS} AND {where} ORDER BY updated_at DESC", {"word": pattern})
    return map(Summary._make, cursor)


def latest_session(db: Database, place: Place) -> Summary:
    """Of this worktree if it has any, else of the repository."""
    order = "ORDER BY instr(cwd || '/', ? || '/') = 1 DESC, updated_at DESC LIMIT 1"
    query = f"{_CHATS} AND {in_repository(db, place)} {order}"
    if not (found := db.execute(query, (storable(place.root),)).fetchone()):
        raise UsageError("There is no session here to continue. `neo sessions --all` lists others.")
    return Summary._make(found)


def place_of(session: Summary, here: Place) -> Place:
    """Where a session goes on: in its own folder if that is another repository's, else here."""
    if not Path(session.cwd).is_dir():
        return here
    there = Place.at(Path(session.cwd))
    return here if there.repository == here.repository else there


def find_session(db: Database, prefix: str) -> Summary:
    """A chat's or a run's."""
    query = f"{_SELECT} WHERE kind != 'subagent'"
    return Summary._make(by_prefix(db, query, prefix, "session", "neo sessions --all"))


def title_from(text: str) -> str:
    if not (title := one_line(storable(text), TITLE_LENGTH)):
        raise UsageError("A title cannot be empty.")
    return title


def rename_session(db: Database, id: str, title: str) -> None:
    from neo_tui.safety.masking import masker_at  # A listing does not need it.

    row = db.execute("SELECT cwd FROM sessions WHERE id = ?", (id,)).fetchone()
    title = masker_at(row and row["cwd"]).mask(title)
    db.execute("UPDATE sessions SET title = ? WHERE id = ?", (title_from(title), id))
