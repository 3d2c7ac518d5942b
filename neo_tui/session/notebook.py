"""A place's memory for its front ends. What takes no connection opens one, to suit any thread."""

from collections.abc import Callable
from contextlib import closing

from neo_tui.config.paths import Place
from neo_tui.config.wording import age, literal
from neo_tui.memory.notes import Note, Reach, list_notes
from neo_tui.memory.search import PAGE, search_notes
from neo_tui.memory.writing import Writer
from neo_tui.safety.masking import Masker
from neo_tui.store.database import Database, connect
from neo_tui.store.repositories import repository_id, storable


def person_at(db: Database, place: Place) -> Writer:
    return Writer(db, repository_id(db, place), Masker(place).mask)


def look_up(place: Place, query: str, warn: Callable[[str], None], limit: int = PAGE) -> list[Note]:
    """The best matches. With no query, the playbook and then the newest."""
    with closing(connect()) as db:
        reach = Reach.of(db, place)
        if query.strip():
            return search_notes(db, reach, storable(query), warn, limit)
        notes = [*list_notes(db, reach, playbook=True), *list_notes(db, reach, limit)]
        return [*dict.fromkeys(notes)][:limit]


def show_memory(place: Place, query: str = "") -> str:
    """`look_up`, as Markdown."""
    problems: list[str] = []
    items = "\n".join(map(_item, look_up(place, query, problems.append)))
    nothing = "No note matches." if query.strip() else "No notes yet."
    return "\n\n".join([items or nothing, *map(literal, problems)])


def remember(place: Place, text: str) -> Note:
    """Write a fact about this repository, as the person."""
    with closing(connect()) as db:
        return person_at(db, place).write(content=text)


def _item(note: Note) -> str:
    facts = literal(" · ".join([*note.labels, note.scope, note.author, age(note.updated_at)]))
    return f"- `{note.id}` {literal(' '.join(note.content.split()))} *({facts})*"
