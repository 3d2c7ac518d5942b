"""Put into words what a turn is doing right now."""

from pathlib import Path

from neo_tui.agent.events import CallForming, CallStarted, Retrying, TextDelta, ThinkingDelta
from neo_tui.agent.messages import Prompt, ToolResult
from neo_tui.config.wording import duration
from neo_tui.session.entries import Compacted, Receipt
from neo_tui.session.events import Recorded, SessionEvent, Waiting
from neo_tui.session.titles import title_of, verb_of

WAITING = "Waiting for the model"


class Activity:
    def __init__(self, cwd: Path) -> None:
        self.text = ""
        self._cwd = cwd
        self._running: dict[str, str] = {}

    def hear(self, event: SessionEvent) -> None:
        match event:
            case TextDelta():
                self.text = "Writing"
            case ThinkingDelta():
                self.text = "Thinking"
            case CallForming(name):
                self.text = f"Preparing {verb_of(name)}"
            case Retrying(reason, attempt, attempts, delay):
                self.text = f"{reason} Try {attempt} of {attempts} after {duration(max(delay, 1))}"
            case Waiting(reason):
                self.text = reason
            case CallStarted(call):
                self.text = self._running[call.id] = title_of(call, self._cwd)
            case Recorded(entry=ToolResult() as result):
                self._running.pop(result.call_id, None)
                self.text = next(reversed(self._running.values()), WAITING)
            case Recorded(entry=Prompt() | Compacted()):
                self.text = WAITING
            case Recorded(entry=Receipt()):
                self.text = ""
