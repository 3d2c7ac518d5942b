"""Ask for a reply in the Messages API: of Anthropic, a cloud, or any server that speaks it."""

from collections.abc import AsyncGenerator
from typing import Any

from msgspec import Struct

from neo_tui.agent.events import Delta
from neo_tui.agent.messages import Reply
from neo_tui.agent.protocols import Request
from neo_tui.config.services import CLOUDS
from neo_tui.config.settings import Effort
from neo_tui.providers.anthropic_stream import Assembly
from neo_tui.providers.connection import Connection
from neo_tui.providers.models import Model
from neo_tui.providers.origins import Turn, translated

_CACHED = {"type": "ephemeral"}


class Anthropic(Struct, frozen=True):
    connection: Connection
    model: Model
    effort: Effort | None = None

    def stream(self, request: Request) -> AsyncGenerator[Delta | Reply, None]:
        body = self._body(request)
        return self.connection.stream(self.model, "/v1/messages", body, request.memo, Assembly())

    def _body(self, request: Request) -> dict[str, Any]:
        def noting_searches(turn: Turn) -> list[Turn]:
            if any(block["type"] == "server_tool_use" for block in turn["content"]):
                request.memo["searched"] = True
            return [turn]

        turns = translated(request, self.model, noting_searches)
        if "searched" in request.memo:
            turns = _without_abandoned_searches(turns)
        body: dict[str, Any] = {
            "model": self.model.id,
            "max_tokens": request.max_output or self.model.max_output,
            "stream": True,
            # This mark lets new sessions share the system prompt. A second one covers the rest.
            "system": [{"type": "text", "text": request.system, "cache_control": _CACHED}],
            "tools": list(request.tools),
            "messages": turns,
        }
        if self.model.provider in CLOUDS:  # Not every endpoint of theirs takes it on the request.
            *earlier, last = turns[-1]["content"]
            turns[-1] = {**turns[-1], "content": [*earlier, {**last, "cache_control": _CACHED}]}
        else:
            body["cache_control"] = _CACHED
        if self.model.searches and request.tools:
            search = {"type": "web_search_20250305", "name": "web_search"}
            body["tools"].append({**search, "max_uses": self.model.searches})
        if self.model.thinks:
            body["thinking"] = {"type": "adaptive", "display": "summarized"}
            if self.effort:
                body["output_config"] = {"effort": self.effort}
        return body


def _without_abandoned_searches(turns: list[Turn]) -> list[Turn]:
    """A search with no result can be taken up again only until the person speaks."""
    answered: set[str | None] = set()
    kept, spoke = [], False
    for turn in reversed(turns):
        content = turn["content"]
        answered.update(block.get("tool_use_id") for block in content)
        if turn["role"] == "user":
            spoke = spoke or any(block["type"] != "tool_result" for block in content)
        elif spoke:
            content = [b for b in content if b["type"] != "server_tool_use" or b["id"] in answered]
        if content:
            kept.append({**turn, "content": content})
    return kept[::-1]
