"""Find, format and add a project's notes, for the front ends.

A function that takes no connection opens its own, so that any thread can call it.
"""

from collections.abc import Callable
from contextlib import closing

from neo_tui.config.format import escape_markdown, format_age
from neo_tui.config.paths import Project
from neo_tui.masking.masker import Masker
from neo_tui.memory.notes import Note, NoteFilter, list_notes
from neo_tui.memory.search import PAGE_SIZE, search_notes
from neo_tui.memory.writer import NoteWriter
from neo_tui.store.database import Database, connect
from neo_tui.store.repositories import repository_id, valid_utf8


def user_note_writer(db: Database, project: Project) -> NoteWriter:
    return NoteWriter(db, repository_id(db, project), Masker(project).mask)


def find_notes(
    project: Project, query: str, warn: Callable[[str], None], limit: int = PAGE_SIZE
) -> list[Note]:
    """Return the best matching notes or, with no query, the playbook and then the newest."""
    with closing(connect()) as db:
        reach = NoteFilter.of(db, project)
        if query.strip():
            return search_notes(db, reach, valid_utf8(query), warn, limit)
        notes = [*list_notes(db, reach, playbook=True), *list_notes(db, reach, limit)]
        return [*dict.fromkeys(notes)][:limit]


def format_memory(project: Project, query: str = "") -> str:
    """Return the result of `find_notes` as Markdown."""
    problems: list[str] = []
    items = "\n".join(map(_format_note, find_notes(project, query, problems.append)))
    nothing = "No note matches." if query.strip() else "No notes yet."
    return "\n\n".join([items or nothing, *map(escape_markdown, problems)])


def add_fact(project: Project, text: str) -> Note:
    """Write a fact about this repository, as the person."""
    with closing(connect()) as db:
        return user_note_writer(db, project).write(content=text)


def _format_note(note: Note) -> str:
    facts = escape_markdown(
        " · ".join([*note.labels, note.scope, note.author, format_age(note.updated_at)])
    )
    return f"- `{note.id}` {escape_markdown(' '.join(note.content.split()))} *({facts})*"
