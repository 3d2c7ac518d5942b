"""Send what only one provider can read back to that provider, and to no other.

A stored block names its `origin`, unless that is Anthropic, whose format all are stored in.
Under `echo` is whatever else its maker wants back with it.
"""

from collections.abc import Iterable, Iterator
from typing import Any

from neo_tui.agent.messages import Block, joined, text_block, well_formed
from neo_tui.providers.models import Model
from neo_tui.providers.services import SERVICES

Turn = dict[str, Any]


def stamped(content: list[Block], model: Model) -> list[Block]:
    origin = _origin(model)
    if origin != "anthropic":
        content = [{**block, "origin": origin} for block in content]
    return well_formed(content)


def readable_by(model: Model, turns: Iterable[Turn]) -> Iterator[Turn]:
    """Of another's reply, only the words and the calls remain."""
    origin = _origin(model)
    for turn in turns:
        if turn["role"] == "user":
            yield turn
            continue
        blocks = turn["content"]
        if all(block.get("origin", "anthropic") != origin for block in blocks):
            blocks = joined(blocks)
        if content := [kept for block in blocks if (kept := _for(origin, block))]:
            yield {"role": "assistant", "content": content}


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
