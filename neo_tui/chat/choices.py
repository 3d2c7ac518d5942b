"""What the front ends list for a person to choose from: saved sessions, and messages."""

from collections.abc import Iterable, Sequence
from itertools import islice
from typing import TypeVar

from neo_tui.agent.messages import Prompt, Reply
from neo_tui.config.paths import Place
from neo_tui.config.wording import one_line
from neo_tui.session.catalog import Summary, sessions_that_may_hold
from neo_tui.session.events import Recorded
from neo_tui.session.log import Log
from neo_tui.store.database import Database
from neo_tui.store.words import fold

T = TypeVar("T")
LINE_LENGTH = 120
MOST_SESSIONS = 200


def matching(folded: Sequence[tuple[str, T]], typed: str) -> list[T]:
    """The values whose text holds each typed word, in any case and with or without accents."""
    for word in fold(typed).split():
        folded = [pair for pair in folded if word in pair[0]]
    return [value for _, value in folded]


def sessions_matching(db: Database, place: Place | None, typed: str) -> list[Summary]:
    """The newest. With no place they are every repository's, and their folders match too."""
    words = fold(typed).split()

    def matches(session: Summary) -> bool:
        text = fold(f"{session.title} {session.id} {'' if place else session.cwd}")
        return all(word in text for word in words)

    candidates = sessions_that_may_hold(db, place, max(words, key=len, default=""))
    return list(islice(filter(matches, candidates), MOST_SESSIONS))


def messages_of(log: Log, kinds: Iterable[type[Prompt | Reply]]) -> list[tuple[str, Recorded]]:
    """Those that have words, each as one line, latest first."""
    messages = []
    for each in reversed(log.read(kinds=list(kinds))):
        entry = each.entry
        assert isinstance(entry, Prompt | Reply)
        if line := one_line(entry.typed if isinstance(entry, Prompt) else entry.text, LINE_LENGTH):
            messages.append((line, each))
    return messages
