"""Messages to a supervisor. They wait in the journal, so it need not be running."""

from neo_tui.config.errors import UsageError
from neo_tui.config.paths import Place
from neo_tui.config.wording import one_line
from neo_tui.journal import entries as journal
from neo_tui.journal.entries import Origin
from neo_tui.safety.masking import Masker
from neo_tui.store.database import Database
from neo_tui.store.repositories import repository_id, storable
from neo_tui.supervisor.names import agent_of, checked

MESSAGE, OUTSIDE = "supervisor.message", "supervisor.outside"
MAX_CHARACTERS = 64_000


def tell(db: Database, name: str, place: Place, text: str) -> int:
    """The person's own words. Returns the entry's id."""
    return _write(db, name, place, MESSAGE, text, "you")


def post(db: Database, name: str, place: Place, text: str, source: str) -> int:
    """Words from anyone else, about the repository at `place`. The model reads them as data, apart
    from its conversation, and can at most ask the person about them. Returns the entry's id."""
    return _write(db, name, place, OUTSIDE, text, source)


def _write(db: Database, name: str, place: Place, type: str, text: str, source: str) -> int:
    if not 0 < len(text := text.strip()) <= MAX_CHARACTERS:
        raise UsageError(f"A message needs some text, of at most {MAX_CHARACTERS:,} characters.")
    words, source = map(Masker(place).mask, map(storable, (text, one_line(source, 80))))
    origin = Origin(repository_id(db, place), agent=agent_of(checked(name)))
    folder = storable(place.root)
    return journal.write(db, origin, type, words, words=words, source=source, folder=folder)
