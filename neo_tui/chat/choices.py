"""What the front ends list for a person to choose from: saved sessions, and messages."""

from collections.abc import Iterable, Sequence
from typing import TypeVar

from neo_tui.agent.messages import Prompt, Reply
from neo_tui.config.paths import Place
from neo_tui.config.wording import one_line
from neo_tui.session.catalog import Summary, list_sessions
from neo_tui.session.events import Recorded
from neo_tui.session.log import Log
from neo_tui.store.database import Database
from neo_tui.store.words import fold

T = TypeVar("T")
LINE_LENGTH = 120


def matching(folded: Sequence[tuple[str, T]], typed: str) -> list[T]:
    """The values whose text holds each typed word, in any case and with or without accents."""
    for word in fold(typed).split():
        folded = [pair for pair in folded if word in pair[0]]
    return [value for _, value in folded]


def sessions_of(db: Database, place: Place | None) -> list[tuple[str, Summary]]:
    """For `matching`. With no place they are every repository's, and their folders match too."""
    sessions = list_sessions(db, place)
    return [(fold(f"{s.title} {s.id} {'' if place else s.cwd}"), s) for s in sessions]


def messages_of(log: Log, kinds: Iterable[type[Prompt | Reply]]) -> list[tuple[str, Recorded]]:
    """Those that have words, each as one line, latest first."""
    messages = []
    for each in reversed(log.read(kinds=list(kinds))):
        entry = each.entry
        assert isinstance(entry, Prompt | Reply)
        if line := one_line(entry.typed if isinstance(entry, Prompt) else entry.text, LINE_LENGTH):
            messages.append((line, each))
    return messages
