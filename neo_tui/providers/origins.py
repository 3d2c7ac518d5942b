"""Send what only one provider can read back to that provider, and to no other.

A stored block names its `origin`, unless that is Anthropic, whose format all are stored in.
Under `echo` is whatever else its maker wants back with it.
"""

from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from neo_tui.agent.messages import Block, joined, text_block, well_formed
from neo_tui.agent.protocols import Request
from neo_tui.config.services import SERVICES
from neo_tui.providers.models import Model

T = TypeVar("T")
Turn = dict[str, Any]


def stamped(content: list[Block], model: Model) -> list[Block]:
    origin = _origin(model)
    if origin != "anthropic":
        content = [{**block, "origin": origin} for block in content]
    return well_formed(content)


def translated(request: Request, model: Model, convert: Callable[[Turn], list[T]]) -> list[T]:
    """The messages as this model gets them. Only those since the last request are worked on."""
    origin = _origin(model)

    def of(turns: Iterable[Turn]) -> list[T]:
        readable = (_readable_by(origin, turn) for turn in turns)
        return [item for turn in readable if turn["content"] for item in convert(turn)]

    done, settled = request.memo.get(origin, (0, []))
    settled += of(request.messages[done:-1])
    request.memo[origin] = len(request.messages) - 1, settled
    return [*settled, *of(request.messages[-1:])]


def _readable_by(origin: str, turn: Turn) -> Turn:
    """Of another's reply, only the words and the calls remain."""
    if turn["role"] == "user":
        return turn
    blocks = turn["content"]
    if all(block.get("origin", "anthropic") != origin for block in blocks):
        blocks = joined(blocks)
    return {**turn, "content": [kept for block in blocks if (kept := _for(origin, block))]}


def _origin(model: Model) -> str:
    """One server of OpenAI's kind may stand for many makers, so there the model counts too."""
    if SERVICES[model.provider].sdk == "openai":
        return f"{model.provider}/{model.id}"
    return model.provider


def _for(origin: str, block: Block) -> Block | None:
    if block.get("origin", "anthropic") == origin:
        return {key: value for key, value in block.items() if key != "origin"}
    if block["type"] == "tool_use":
        return {key: block[key] for key in ("type", "id", "name", "input")}
    return text_block(block["text"]) if block["type"] == "text" else None
