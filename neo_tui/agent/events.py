"""What the loop reports while it works. A complete message is an event too."""

from dataclasses import dataclass
from typing import Literal

from neo_tui.agent.messages import Message, ToolCall, Usage

Outcome = Literal["completed", "truncated", "refused", "failed"]


@dataclass(frozen=True, slots=True)
class TextDelta:
    text: str


@dataclass(frozen=True, slots=True)
class ThinkingDelta:
    text: str


@dataclass(frozen=True, slots=True)
class CallForming:
    """The model has begun to write a call to this tool."""

    name: str


@dataclass(frozen=True, slots=True)
class Counted:
    """The server has read the prompt, and will bill this much even if no reply completes."""

    usage: Usage


@dataclass(frozen=True, slots=True)
class Retrying:
    """The request failed and will be sent again. The deltas seen so far are void."""

    reason: str
    attempt: int
    attempts: int
    delay: float


@dataclass(frozen=True, slots=True)
class CallStarted:
    call: ToolCall


@dataclass(frozen=True, slots=True)
class Stopped:
    """The last event of a turn that was neither cancelled nor ended by an exception."""

    outcome: Outcome
    reason: str = ""


Delta = TextDelta | ThinkingDelta | CallForming | Counted
Event = Delta | Retrying | CallStarted | Message | Stopped
