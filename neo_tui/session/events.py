"""What a session tells whoever listens: the loop's events, and a few of its own."""

from dataclasses import dataclass

from neo_tui.agent.events import CallStarted, Delta, Retrying
from neo_tui.session.entries import Entry


@dataclass(frozen=True, slots=True)
class Recorded:
    """An entry, once it is saved. Positions count from zero within a session."""

    position: int
    entry: Entry


@dataclass(frozen=True, slots=True)
class Progress:
    """What a running call, such as a subagent, is doing now."""

    call_id: str
    text: str


@dataclass(frozen=True, slots=True)
class Waiting:
    """Why the turn is neither streaming nor running a call."""

    reason: str


@dataclass(frozen=True, slots=True)
class Alert:
    """Worth showing, but no part of the conversation."""

    text: str


SessionEvent = Delta | Retrying | CallStarted | Recorded | Progress | Waiting | Alert
