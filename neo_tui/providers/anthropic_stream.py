"""Assemble a reply from the events of a Messages stream."""

from collections import defaultdict
from typing import Any

from neo_tui.agent.events import (
    ArgumentsDelta,
    CallForming,
    Counted,
    Delta,
    TextDelta,
    ThinkingDelta,
)
from neo_tui.agent.messages import Block, Reply, Usage, well_formed
from neo_tui.providers.models import Model
from neo_tui.providers.replies import finish


class Assembly:
    """Blocks are tracked by index, since some servers interleave them."""

    def __init__(self) -> None:
        self.complete = False
        self._blocks: dict[int, Block] = {}
        self._pieces: defaultdict[tuple[int, str], list[str]] = defaultdict(list)
        self._usage: dict[str, Any] = {}
        self._stop_reason = ""

    def feed(self, event: dict[str, Any]) -> list[Delta]:
        match event.get("type"):
            case "content_block_delta":
                return self._extend(event["index"], event["delta"])
            case "content_block_start":
                block = self._blocks[event["index"]] = event["content_block"]
                if block["type"] in ("tool_use", "server_tool_use"):
                    return [CallForming(block["name"])]
            case "message_start":
                self._count(event["message"])
                return [Counted(self._counted())]
            case "message_delta":
                self._stop_reason = event["delta"].get("stop_reason") or self._stop_reason
                self._count(event)
            case "message_stop":
                self.complete = True
        return []

    def reply(self, model: Model) -> Reply:
        for (index, field), pieces in self._pieces.items():
            block = self._blocks[index]
            block[field] = (block.get(field) or "") + "".join(pieces)
        content = [self._blocks[index] for index in sorted(self._blocks)]
        return finish(content, model, self._stop_reason, self._counted())

    def _extend(self, index: int, delta: dict[str, Any]) -> list[Delta]:
        match delta["type"]:
            case "text_delta":
                self._pieces[index, "text"].append(delta["text"])
                return [TextDelta(well_formed(delta["text"]))]
            case "thinking_delta":
                self._pieces[index, "thinking"].append(delta["thinking"])
                return [ThinkingDelta(well_formed(delta["thinking"]))]
            case "input_json_delta":
                self._pieces[index, "partial_json"].append(delta["partial_json"])
                return [ArgumentsDelta(delta["partial_json"])]
            case "signature_delta":
                self._blocks[index]["signature"] = delta["signature"]
            case "citations_delta":
                block = self._blocks[index]
                block["citations"] = [*(block.get("citations") or []), delta["citation"]]
        return []

    def _counted(self) -> Usage:
        return Usage(
            input=self._usage.get("input_tokens", 0),
            output=self._usage.get("output_tokens", 0),
            cache_read=self._usage.get("cache_read_input_tokens", 0),
            cache_write=self._usage.get("cache_creation_input_tokens", 0),
            searches=self._usage.get("server_tool_use", {}).get("web_search_requests") or 0,
        )

    def _count(self, holder: dict[str, Any]) -> None:
        """Figures are running totals, and any of them may be missing or null."""
        self._usage |= {name: count for name, count in (holder.get("usage") or {}).items() if count}
