"""List and find saved sessions. Kept light, since `neo sessions` loads little else."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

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


def list_sessions(db: Database, place: Place | None) -> list[Summary]:
    """Newest first: those of one repository, or with no place, all."""
    return list(sessions_that_may_hold(db, place, ""))


def sessions_that_may_hold(db: Database, place: Place | None, word: str) -> Iterator[Summary]:
    """`list_sessions`, read as it is needed, less those that plainly lack a word in lower case.

    SQLite knows the case only of ASCII, so it lets any other title through.
    """
    where = in_repository(db, place) if place else "1"
    if word:
        text = f"{'id' if place else 'id || cwd'} || rtrim(title, '…')"  # A long title ends so.
        not_ascii = f"length({text}) < length(CAST({text} AS BLOB))"
        where += f" AND (instr(lower({text}), rtrim(:word, '…')) OR {not_ascii})"
    cursor = db.cursor()
    cursor.row_factory = None  # Plain tuples are quicker.
    cursor.execute(f"{_CHATS} AND {where} ORDER BY updated_at DESC", {"word": storable(word)})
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
    db.execute("UPDATE sessions SET title = ? WHERE id = ?", (title_from(title), id))
