"""Assemble a reply from the events of a Responses stream."""

from typing import Any

from neo_tui.agent.events import ArgumentsDelta, CallForming, Delta, TextDelta, ThinkingDelta
from neo_tui.agent.messages import Block, Reply, well_formed
from neo_tui.providers.errors import explain_body
from neo_tui.providers.models import Model
from neo_tui.providers.openai_blocks import usage_of
from neo_tui.providers.replies import finish


class ResponseAssembly:
    """Deltas are only shown. What is kept is each item as it comes whole."""

    def __init__(self, model: Model) -> None:
        self.complete = False
        self._model = model
        self._items: list[dict[str, Any]] = []
        self._response: dict[str, Any] = {}

    def feed(self, event: dict[str, Any]) -> list[Delta]:
        match event.get("type"):
            case "response.output_text.delta" | "response.refusal.delta":
                return [TextDelta(well_formed(event["delta"]))]
            case "response.reasoning_summary_text.delta":
                return [ThinkingDelta(well_formed(event["delta"]))]
            case "response.reasoning_summary_part.added" if event.get("summary_index"):
                return [ThinkingDelta("\n\n")]
            case "response.output_item.added" if event["item"]["type"] == "function_call":
                return [CallForming(event["item"]["name"])]
            case "response.function_call_arguments.delta":
                return [ArgumentsDelta(event["delta"])]
            case "response.output_item.done":
                self._items.append(event["item"])
            case "response.completed" | "response.incomplete":
                self._response, self.complete = event["response"], True
            case "response.failed":
                raise explain_body(event["response"]["error"], self._model, "OpenAI")
            case "error":
                raise explain_body(event, self._model, "OpenAI")
        return []

    def reply(self, model: Model) -> Reply:
        counts = self._response.get("usage") or {}
        actions = [i.get("action") or {} for i in self._items if i["type"] == "web_search_call"]
        usage = usage_of(
            counts.get("input_tokens") or 0,
            counts.get("input_tokens_details"),
            counts.get("output_tokens") or 0,
            searches=sum(action.get("type", "search") == "search" for action in actions),
        )
        return finish([_block(item) for item in self._items], model, self._stop_reason(), usage)

    def _stop_reason(self) -> str:
        reason = (self._response.get("incomplete_details") or {}).get("reason")
        parts = (part for item in self._items for part in item.get("content") or ())
        if reason == "content_filter" or any(part["type"] == "refusal" for part in parts):
            return "refusal"
        if self._response.get("status") != "incomplete" and not reason:
            return "end_turn"
        return "max_tokens" if reason == "max_output_tokens" else reason or "incomplete"


def _block(item: dict[str, Any]) -> Block:
    rest = {key: value for key, value in item.items() if key not in ("content", "arguments")}
    match item["type"]:
        case "reasoning":
            thinking = "\n\n".join(part["text"] for part in item.get("summary") or ())
            return {"type": "thinking", "thinking": thinking, "echo": item}
        case "message":
            text = "".join(part.get("text") or part.get("refusal", "") for part in item["content"])
            return {"type": "text", "text": text, "echo": rest}
        case "function_call":
            call = {"type": "tool_use", "id": item["call_id"], "name": item["name"]}
            return {**call, "partial_json": item["arguments"], "echo": rest}
    return {"type": item["type"], "echo": item}
