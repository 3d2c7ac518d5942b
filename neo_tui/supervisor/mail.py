"""Messages to a supervisor. They wait in the journal, so it need not be running."""

import json
from collections.abc import Sequence

from neo_tui.config.errors import UsageError
from neo_tui.config.paths import Place
from neo_tui.config.wording import one_line
from neo_tui.journal import entries as journal
from neo_tui.journal.entries import Logged, Origin
from neo_tui.store.database import Database
from neo_tui.store.repositories import repository_id, storable
from neo_tui.supervisor.names import agent_of, checked

MESSAGE, OUTSIDE = "supervisor.message", "supervisor.outside"
NEWS, INTERRUPT = "supervisor.news", "supervisor.interrupt"
ANSWERED = "supervisor.answered"
MAX_CHARACTERS = 64_000


def tell(db: Database, name: str, place: Place, text: str) -> int:
    """The person's own words. Returns the entry's id."""
    return _write(db, name, place, MESSAGE, text, "you")


def post(db: Database, name: str, place: Place, text: str, source: str) -> int:
    """Words from anyone else, about the repository at `place`. The model reads them as data, apart
    from its conversation, and can at most ask the person about them. Returns the entry's id."""
    return _write(db, name, place, OUTSIDE, text, source)


def interrupt(db: Database, name: str) -> None:
    """End the turn that is under way, if one is."""
    journal.write(db, Origin(agent=agent_of(name)), INTERRUPT, "You interrupted it.")


def letters(db: Database, name: str, types: Sequence[str], after: int) -> list[Logged]:
    """Oldest first."""
    rows = db.execute(
        f"SELECT {', '.join(Logged._fields)} FROM journal INDEXED BY journal_by_supervisor"
        " WHERE agent GLOB 'supervisor:*' AND agent = ? AND id > ?"
        f" AND type IN ({', '.join('?' * len(types))}) ORDER BY id",
        (agent_of(name), after, *types),
    )
    return [Logged._make([*row[:-1], json.loads(row["data"])]) for row in rows]


def _write(db: Database, name: str, place: Place, type: str, text: str, source: str) -> int:
    from neo_tui.safety.masking import Masker

    if not 0 < len(text := text.strip()) <= MAX_CHARACTERS:
        raise UsageError(f"A message needs some text, of at most {MAX_CHARACTERS:,} characters.")
    words, source = map(Masker(place).mask, map(storable, (text, one_line(source, 80))))
    origin = Origin(repository_id(db, place), agent=agent_of(checked(name)))
    folder = storable(place.root)
    return journal.write(db, origin, type, words, words=words, source=source, folder=folder)
