"""What the loop reports while it works. A complete message is an event too."""

from typing import Literal

from msgspec import Struct

from neo_tui.agent.messages import Message, ToolCall, Usage

Outcome = Literal["completed", "unfinished", "truncated", "refused", "failed"]


class TextDelta(Struct, frozen=True):
    text: str


class ThinkingDelta(Struct, frozen=True):
    text: str


class ToolCallStarted(Struct, frozen=True):
    """The model has begun to write a call to this tool."""

    name: str


class ArgumentsDelta(Struct, frozen=True):
    """A piece of the JSON arguments of the call that is being written."""

    text: str


class UsageReported(Struct, frozen=True):
    """The server has read the prompt, and will bill this much even if no reply completes."""

    usage: Usage


class Retrying(Struct, frozen=True):
    """The request failed and will be sent again. The deltas seen so far are void."""

    reason: str
    attempt: int
    attempts: int
    delay: float


class ToolExecutionStarted(Struct, frozen=True):
    call: ToolCall


class TurnEnded(Struct, frozen=True):
    """The last event of a turn that was neither cancelled nor ended by an exception."""

    outcome: Outcome
    reason: str = ""


Delta = TextDelta | ThinkingDelta | ToolCallStarted | ArgumentsDelta | UsageReported
Event = Delta | Retrying | ToolExecutionStarted | Message | TurnEnded
