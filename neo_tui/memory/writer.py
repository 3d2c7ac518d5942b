"""Write, change and forget notes, within what their writer may do."""

import json
import os
import time
from collections.abc import Callable
from contextlib import closing, suppress
from datetime import datetime
from typing import Any, TypedDict, Unpack

from msgspec import Struct

from neo_tui.config.errors import UsageError
from neo_tui.config.format import parse_duration
from neo_tui.config.paths import Project
from neo_tui.masking.masker import Masker
from neo_tui.memory.notes import NOTE_KINDS, Note, NoteFilter, NoteKind, find_note, list_notes
from neo_tui.memory.search import update_index
from neo_tui.store.database import Database, connect, scrub, transaction
from neo_tui.store.repositories import repository_id, valid_utf8

MAX_CONTENT = 2_000
MAX_LABEL = 200
PLAYBOOK_NOTES, PLAYBOOK_CHARACTERS = 30, 6_000  # in each scope
_MAX_EXPIRY_SECONDS = 100 * 365 * 86_400
_TEXT_FIELDS = ("content", "severity", "category", "tags", "source", "outcome")


class NoteFields(TypedDict, total=False):
    repository_id: int | None
    type: NoteKind
    content: str
    expires_at: float | None
    promoted: bool
    severity: str
    category: str
    tags: str
    source: str
    outcome: str


class NoteWriter(Struct, frozen=True):
    db: Database
    repository_id: int
    mask: Callable[[str], str]
    author: str = "user"
    session_id: str | None = None  # A model has one, and a person has none.

    def write(self, **fields: Unpack[NoteFields]) -> Note:
        now = time.time()
        blank = Note(
            os.urandom(6).hex(), self.repository_id, self.author, self.session_id, now, now
        )
        with transaction(self.db):
            note = self._validate(blank._replace(**self._normalize(fields)))
            placeholders = ", ".join("?" * len(note))
            added = self.db.execute(
                f"INSERT INTO notes ({', '.join(Note._fields)}) VALUES ({placeholders})", note
            )
            update_index(self.db, note := note._replace(number=added.lastrowid))
        return note

    def update(self, id: str, **fields: Unpack[NoteFields]) -> Note:
        with transaction(self.db):
            self._check_permission(old := find_note(self.db, id))
            new = old._replace(**self._normalize(fields))
            if new.type != "task" and "outcome" not in fields:
                new = new._replace(outcome="")
            if (new := self._validate(new)) == old:
                return old
            author = self.author if new.content != old.content else old.author
            new = new._replace(author=author)
            was = {name: a for name, a, b in zip(Note._fields, old, new, strict=True) if a != b}
            new = new._replace(session_id=self.session_id, updated_at=time.time())
            columns = ", ".join(f"{name} = ?" for name in Note._fields)
            self.db.execute(f"UPDATE notes SET {columns} WHERE id = ?", (*new, new.id))
            self.db.execute(
                "INSERT INTO note_changes (number, at, author, was) VALUES (?, ?, ?, ?)",
                (new.number, new.updated_at, self.author, json.dumps(was)),
            )
            self.db.execute("DELETE FROM note_vectors WHERE number = ?", (new.number,))
            update_index(self.db, old, remove=True)
            update_index(self.db, new)
        return new

    def forget(self, id: str) -> Note:
        """Delete a note and its history, and erase their bytes from the database file."""
        with transaction(self.db):
            self._check_permission(note := find_note(self.db, id))
            update_index(self.db, note, remove=True)
            self.db.execute("DELETE FROM notes WHERE id = ?", (note.id,))
        scrub(self.db, "note_words")
        return note

    def _check_permission(self, note: Note) -> None:
        """Refuse a model's change to what the user has set, since what it reads can mislead it."""
        its_own = note.session_id and note.repository_id == self.repository_id
        if self.session_id and (note.promoted or not its_own):
            raise UsageError(f"Only the user can change note {note.id}. Tell them what is wrong.")

    def _normalize(self, fields: NoteFields) -> dict[str, Any]:
        cleaned: dict[str, Any] = {**fields}
        for name in filter(cleaned.__contains__, _TEXT_FIELDS):
            limit = MAX_CONTENT if name == "content" else MAX_LABEL
            if len(text := cleaned[name].removeprefix("\ufeff").strip()) > limit:
                raise UsageError(f"A note's {name} is at most {limit:,} characters. Shorten it.")
            text = self.mask(valid_utf8(text).replace("\r\n", "\n"))
            cleaned[name] = text if name == "content" else " ".join(text.split())
        if "tags" in cleaned:
            cleaned["tags"] = ",".join(parse_tags(cleaned["tags"]))
        return cleaned

    def _validate(self, note: Note) -> Note:
        self._check_permission(note._replace(session_id=self.session_id))
        if not note.content:
            raise UsageError("A note needs some text.")
        if note.type not in NOTE_KINDS:
            raise UsageError(f"A note's type is one of {', '.join(NOTE_KINDS)}.")
        if note.type == "focus" and note.expires_at is None:
            raise UsageError("A focus must expire. Give it an expiry, such as 2d.")
        if note.outcome and note.type != "task":
            raise UsageError("Only a task has an outcome. Make its type task, or give none.")
        if note.promoted:
            self._check_playbook_limit(note)
        return note._replace(outcome=note.outcome or "pending") if note.type == "task" else note

    def _check_playbook_limit(self, note: Note) -> None:
        playbook = list_notes(self.db, NoteFilter((note.repository_id,)), playbook=True)
        sizes = [len(each.content) for each in playbook if each.id != note.id]
        if len(sizes) >= PLAYBOOK_NOTES or sum(sizes) + len(note.content) > PLAYBOOK_CHARACTERS:
            raise UsageError(
                f"The playbook holds {PLAYBOOK_NOTES} notes or {PLAYBOOK_CHARACTERS:,} characters"
                " in each scope. Make room with `neo memory promote --undo ID`."
            )


def parse_tags(text: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys(filter(None, map(str.strip, text.lower().split(",")))))


def parse_expiry(text: str) -> float | None:
    """Parse a duration, an ISO date or time, or `never` into a timestamp or None."""
    if (text := text.strip()).lower() == "never":
        return None
    with suppress(ValueError, OverflowError, UsageError):
        if "-" in text:
            moment = datetime.fromisoformat(text).timestamp()
        else:
            moment = time.time() + parse_duration(text)
        if 0 < moment < time.time() + _MAX_EXPIRY_SECONDS:
            return moment
    raise UsageError(f"{text!r} is not an expiry. Write it like 12h, 7d, 2031-03-01 or never.")


def user_note_writer(db: Database, project: Project) -> NoteWriter:
    return NoteWriter(db, repository_id(db, project), Masker(project).mask)


def add_fact(project: Project, text: str) -> Note:
    """Write a fact about this repository, as the person."""
    with closing(connect()) as db:
        return user_note_writer(db, project).write(content=text)
