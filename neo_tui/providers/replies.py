"""Finish a streamed reply, whichever protocol it came in."""

import json
from typing import Any

from neo_tui.agent.messages import Block, Reply, Usage
from neo_tui.providers.models import Model
from neo_tui.providers.origins import stamped

_CUT_OFF = ("max_tokens", "model_context_window_exceeded")


def finish(
    content: list[Block], model: Model, stop_reason: str, usage: Usage, cost: float | None = None
) -> Reply:
    """A call's arguments come as text, under `partial_json`."""
    garbled, ids = [], set()
    for block in content:
        if block["type"] == "tool_use":
            while block["id"] in ids:  # Or every such call would get the first one's result.
                block["id"] += "_"
            ids.add(block["id"])
        cut_off = block is content[-1] and stop_reason in _CUT_OFF
        if "partial_json" in block or block["type"] == "tool_use":
            arguments = _arguments(block)
            block["input"] = arguments or {}
            if arguments is None or cut_off:
                garbled.append(block["id"])
        if block["type"] == "tool_use" and stop_reason == "end_turn":
            stop_reason = "tool_use"  # Not every server says so.
    return Reply(stamped(content, model), model.id, stop_reason, usage, cost, tuple(garbled))


def _arguments(block: Block) -> dict[str, Any] | None:
    source = block.pop("partial_json", "")
    try:
        arguments = json.loads(source) if source.strip() else block.get("input") or {}
    except ValueError:
        return None
    return arguments if isinstance(arguments, dict) else None
