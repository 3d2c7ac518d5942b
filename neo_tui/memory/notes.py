"""Define notes, and read them from the database."""

import json
import sqlite3
import time
import unicodedata
from collections.abc import Iterable, Mapping
from typing import Any, Literal, NamedTuple, get_args

from msgspec import Struct, field

from neo_tui.config.format import iso_time
from neo_tui.config.paths import Project
from neo_tui.store.database import Database, find_by_id_prefix
from neo_tui.store.repositories import repository_ids

NoteKind = Literal["fact", "procedure", "episode", "focus", "feedback", "task"]
NOTE_KINDS: tuple[NoteKind, ...] = get_args(NoteKind)


class Note(NamedTuple):
    id: str
    repository_id: int | None  # None: the user's, in every repository
    author: str  # of its words
    session_id: str | None  # whose model changed it last. None: a person did
    created_at: float
    updated_at: float
    type: NoteKind = "fact"
    content: str = ""
    expires_at: float | None = None
    promoted: bool = False
    severity: str = ""
    category: str = ""
    tags: str = ""  # joined by commas
    source: str = ""
    outcome: str = ""
    number: int | None = None  # its row

    @property
    def scope(self) -> str:
        return "user" if self.repository_id is None else "repository"

    @property
    def expired(self) -> bool:
        return self.expires_at is not None and self.expires_at <= time.time()

    @property
    def searchable(self) -> str:
        """Return the text to index. The index keeps no copy, so a change here needs a rebuild."""
        return unicodedata.normalize("NFC", f"{self.content}\n{self.category} {self.tags}".strip())

    @property
    def labels(self) -> list[str]:
        """Return the labels that a listing shows beside the note."""
        ending = "expired" if self.expired else f"until {iso_time(self.expires_at or 0)}"
        labels = [self.type, self.severity, self.outcome, "playbook" if self.promoted else ""]
        if self.expires_at is not None:
            labels.append(ending)
        return [*filter(None, labels)]

    def as_json(self) -> dict[str, Any]:
        return _for_json(self._asdict())


class NoteChange(NamedTuple):
    at: float
    author: str
    was: dict[str, Any]  # the fields that changed, as they were before

    def as_json(self) -> dict[str, Any]:
        return {"at": iso_time(self.at), "author": self.author, "was": _for_json(self.was)}


class NoteFilter(Struct, frozen=True):
    """Which notes a reader sees."""

    scopes: tuple[int | None, ...]  # repositories, and None for the user
    having: Mapping[str, str] = field(default_factory=dict)  # a value for some fields of a Note
    tags: tuple[str, ...] = ()
    expired: bool = False  # whether to include expired notes

    @classmethod
    def of(cls, db: Database, project: Project) -> "NoteFilter":
        return cls((None, *repository_ids(db, project)))

    def condition(self) -> tuple[str, list[object]]:
        """Return the filter as an SQL condition and its parameters."""
        tests: list[tuple[str, object]] = [
            *((f"{name} = ? COLLATE NOCASE", value) for name, value in self.having.items()),
            *(("instr(',' || tags || ',', ?)", f",{tag},") for tag in self.tags),
            ("coalesce(expires_at > ?, 1)", 0 if self.expired else time.time()),
        ]
        scopes = ", ".join(str(scope or 0) for scope in self.scopes)
        sql = [f"coalesce(repository_id, 0) IN ({scopes})", *(test for test, _ in tests)]
        return " AND ".join(sql), [value for _, value in tests]


_SELECT = f"SELECT {', '.join(Note._fields)} FROM notes"


def find_note(db: Database, id: str) -> Note:
    return _from_row(find_by_id_prefix(db, f"{_SELECT} WHERE 1", id, "note", "neo memory list"))


def list_notes(
    db: Database, note_filter: NoteFilter, limit: int = -1, playbook: bool = False
) -> list[Note]:
    """Return the matching notes, newest first."""
    condition, values = note_filter.condition()
    if playbook:
        condition = f"promoted AND {condition}"
    query = f"{_SELECT} WHERE {condition} ORDER BY number DESC LIMIT ?"
    return [*map(_from_row, db.execute(query, (*values, limit)))]


def get_notes(
    db: Database, key: Literal["id", "number"], values: Iterable[str | int]
) -> list[Note]:
    """Return the notes that still exist, in the order asked for."""
    query = f"{_SELECT} WHERE {key} = ?"
    return [_from_row(row) for value in values for row in db.execute(query, (value,))]


def note_history(db: Database, note: Note) -> list[NoteChange]:
    """Return a note's changes, oldest first."""
    query = "SELECT at, author, was FROM note_changes WHERE number = ? ORDER BY rowid"
    return [
        NoteChange(at, by, json.loads(was)) for at, by, was in db.execute(query, (note.number,))
    ]


def last_change_time(db: Database) -> float:
    """When any note was last written or changed."""
    return float(db.execute("SELECT max(updated_at) FROM notes").fetchone()[0] or 0)


def _from_row(row: sqlite3.Row) -> Note:
    return Note._make(row)._replace(promoted=bool(row["promoted"]))


def _for_json(fields: dict[str, Any]) -> dict[str, Any]:
    shown: dict[str, Any] = {}
    for name, value in fields.items():
        if name == "repository_id":
            shown["scope"] = "user" if value is None else "repository"
        elif name == "tags":
            shown[name] = value.split(",") if value else []
        elif name != "number":
            shown[name] = iso_time(value) if value and name.endswith("_at") else value
    return shown
