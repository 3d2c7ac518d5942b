"""Assemble a reply from the chunks of a Chat Completions stream."""

import uuid
from collections import defaultdict
from typing import Any

from neo_tui.agent.events import ArgumentsDelta, CallForming, Delta, TextDelta, ThinkingDelta
from neo_tui.agent.messages import Block, Reply, text_block, well_formed
from neo_tui.agent.protocols import TransientError
from neo_tui.providers.models import Model
from neo_tui.providers.openai_blocks import usage_of
from neo_tui.providers.replies import finish

# Any other reason is passed on as it is, and the loop takes one that it does not know as a failure.
_STOP_REASONS = {
    **dict.fromkeys(("stop", "eos", "eos_token", "end", "complete"), "end_turn"),
    **dict.fromkeys(("tool_calls", "function_call"), "tool_use"),
    "length": "max_tokens",
    "model_length": "model_context_window_exceeded",
    "content_filter": "refusal",
}
_THOUGHTS = ("reasoning_content", "reasoning")  # Servers differ, and some send both.


class ChatAssembly:
    def __init__(self) -> None:
        self.complete = False
        self._text: list[str] = []
        self._thoughts: defaultdict[str, list[str]] = defaultdict(list)
        self._details: list[dict[str, Any]] = []
        self._calls: list[Block] = []
        self._by_index: dict[int | None, Block] = {}
        self._usage: dict[str, Any] = {}
        self._stop_reason = "end_turn"

    def feed(self, event: dict[str, Any]) -> list[Delta]:
        self._usage = event.get("usage") or self._usage
        choice = (event.get("choices") or [{}])[0]
        delta = choice.get("delta") or {}
        deltas: list[Delta] = []
        if field := next(filter(delta.get, _THOUGHTS), None):
            self._thoughts[field].append(delta[field])
            deltas.append(ThinkingDelta(well_formed(delta[field])))
        for fragment in delta.get("reasoning_details") or ():
            self._add_detail(fragment)
        if text := delta.get("content") or delta.get("refusal"):
            self._text.append(text)
            deltas.append(TextDelta(well_formed(text)))
        for fragment in delta.get("tool_calls") or ():
            deltas += self._add_call(fragment)
        if reason := choice.get("finish_reason"):
            if reason == "error":
                raise TransientError("The model failed in mid-reply.")
            self.complete = True
            if self._stop_reason == "end_turn":  # A closing `stop` does not overrule a `length`.
                self._stop_reason = _STOP_REASONS.get(reason.partition(":")[0].lower(), reason)
        return deltas

    def reply(self, model: Model) -> Reply:
        thoughts = {field: "".join(pieces) for field, pieces in self._thoughts.items()}
        content: list[Block] = []
        if echo := {"reasoning_details": self._details} if self._details else thoughts:
            thinking = "".join(thoughts.values())
            content.append({"type": "thinking", "thinking": thinking, "echo": echo})
        if self._text:
            content.append(text_block("".join(self._text)))
        counts = self._usage
        prompt = counts.get("prompt_tokens") or 0
        # Gemini bills its thinking, but counts it only in the total.
        output = max(
            counts.get("completion_tokens") or 0, (counts.get("total_tokens") or 0) - prompt
        )
        usage = usage_of(prompt, counts.get("prompt_tokens_details"), output)
        cost = self._billed() if model.provider == "openrouter" else None
        return finish([*content, *self._calls], model, self._stop_reason, usage, cost)

    def _billed(self) -> float | None:
        """With a key of the user's own behind it, OpenRouter's `cost` is only its fee."""
        if (cost := self._usage.get("cost")) is None:
            return None
        upstream = (self._usage.get("cost_details") or {}).get("upstream_inference_cost")
        return float(cost) + (float(upstream or 0) if self._usage.get("is_byok") else 0)

    def _add_call(self, fragment: dict[str, Any]) -> list[Delta]:
        """Some servers give every call the same index, or none: a new name and id opens one."""
        function, index = fragment.get("function") or {}, fragment.get("index")
        call, deltas = self._by_index.get(index), list[Delta]()
        is_another = call and fragment.get("id") not in (None, call["id"])
        if call is None or (function.get("name") and (is_another or index is None)):
            id = fragment.get("id") or f"call_{uuid.uuid4().hex[:24]}"
            call = {"type": "tool_use", "id": id, "name": function["name"], "partial_json": ""}
            self._by_index[index] = call
            self._calls.append(call)
            deltas.append(CallForming(call["name"]))
        if arguments := function.get("arguments"):
            call["partial_json"] += arguments
            deltas.append(ArgumentsDelta(arguments))
        if signed := fragment.get("extra_content"):
            call["echo"] = {"extra_content": signed}
        return deltas

    def _add_detail(self, fragment: dict[str, Any]) -> None:
        """A signature covers a whole thought, so its pieces are joined before they go back."""
        field = {"reasoning.text": "text", "reasoning.summary": "summary"}.get(fragment["type"])
        last = self._details[-1] if self._details else {}
        if field and all(last.get(key) == fragment.get(key) for key in ("type", "index")):
            text = (last.get(field) or "") + (fragment.get(field) or "")
            last |= {key: value for key, value in fragment.items() if value} | {field: text}
        else:
            self._details.append(fragment)
