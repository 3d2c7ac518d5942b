"""The events that a chat sends to its front end: its session's, and a few of its own."""

from msgspec import Struct

from neo_tui.chat.startup import StartupOptions
from neo_tui.session.entries import Spend
from neo_tui.session.events import SavedEntry, SessionEvent
from neo_tui.workflow.checklist import Checklist

TAIL_ENTRIES = 60  # entries that a session opens with: more than any screen shows
# Keys that come sooner were typed before the question could be read, so they do not answer it.
ANSWER_DELAY_SECONDS = 0.5
NOT_SAVED_WARNING = (
    "Part of this session is only in memory. neo saves it as soon as the disk has room."
)
_GLYPHS = {"queued": "○", "running": "◐", "waiting": "?", "paused": "‖", "completed": "✓"}


class RunLine(Struct, frozen=True):
    """A background run, as a list shows it."""

    id: str
    agent: str
    title: str
    status: str
    steps: str  # such as "2/4"

    @property
    def glyph(self) -> str:
        return _GLYPHS.get(self.status, "✗" if self.status == "failed" else "■")


class ChatStatus(Struct, frozen=True):
    """All that a status line or a footer shows. A new one is sent whenever any of it changes."""

    session_id: str = ""  # empty until something is saved
    title: str = ""
    model: str = ""
    branch: str = ""
    spend: Spend = Spend()
    context: int | None = None  # per cent of the window
    read_only: bool = False
    sandbox: str | None = None  # its name; empty if there is none, and None until that is known
    stale: str = ""  # what has changed since the session froze its context
    unsaved: bool = False  # Some entries are only in memory, because saving them failed.
    needs_key: bool = False
    busy_since: float | None = None  # by time.monotonic()
    label: str = ""
    activity: str = ""
    checklist: Checklist = Checklist()
    waiting: tuple[str, ...] = ()  # typed, and not yet delivered
    runs: tuple[RunLine, ...] = ()  # of this repository: those under way, and the latest
    decisions: int = 0  # that await an answer


class SessionOpened(Struct, frozen=True):
    """The chat now holds another session, which ends with these entries."""

    launch: StartupOptions
    tail: list[SavedEntry]


class InputReturned(Struct, frozen=True):
    """Typed text that was not delivered, and goes back to the composer."""

    text: str


class CommandReply(Struct, frozen=True):
    """A native command's answer, in Markdown. It is no part of the conversation."""

    text: str


class RunEnded(Struct, frozen=True):
    """A run that this chat started has ended, or has come to need the person."""

    text: str


class Completion(Struct, frozen=True):
    text: str  # replaces the token
    description: str = ""


ChatEvent = SessionEvent | ChatStatus | SessionOpened | InputReturned | CommandReply | RunEnded
