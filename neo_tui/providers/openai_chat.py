"""Ask for a reply in Chat Completions: of OpenRouter, Gemini, Ollama or a compatible server."""

import json
from collections.abc import AsyncGenerator, Iterator
from typing import Any

from msgspec import Struct

from neo_tui.agent.events import Delta
from neo_tui.agent.messages import Block, Reply, text_of
from neo_tui.agent.protocols import Request
from neo_tui.config.settings import Effort
from neo_tui.providers.connection import Connection
from neo_tui.providers.models import Model
from neo_tui.providers.openai_blocks import data_url, function_of, parts_of
from neo_tui.providers.openai_chat_stream import ChatAssembly
from neo_tui.providers.origins import Turn, translated

# Gemini refuses a call without its signature. This is Google's stand-in for another model's.
_UNSIGNED = {"extra_content": {"google": {"thought_signature": "skip_thought_signature_validator"}}}


class ChatCompletions(Struct, frozen=True):
    connection: Connection
    model: Model
    effort: Effort | None = None

    def stream(self, request: Request) -> AsyncGenerator[Delta | Reply, None]:
        body, assembly = self._body(request), ChatAssembly()
        return self.connection.stream(self.model, "/chat/completions", body, request.memo, assembly)

    def _body(self, request: Request) -> dict[str, Any]:
        def convert(turn: Turn) -> list[dict[str, Any]]:
            content = turn["content"]
            return [*_user(content)] if turn["role"] == "user" else [self._assistant(content)]

        system = {"role": "system", "content": request.system}
        messages = [system, *translated(request, self.model, convert)]
        body: dict[str, Any] = {
            "model": self.model.id,
            "max_tokens": request.max_output or self.model.max_output,
            "stream": True,
            "stream_options": {"include_usage": True},
            "messages": messages,
        }
        if request.tools:
            body["tools"] = [
                {"type": "function", "function": function_of(tool)} for tool in request.tools
            ]
            if self.model.searches:
                limit = {"max_uses": self.model.searches}
                body["tools"].append({"type": "openrouter:web_search", "parameters": limit})
        if self.model.provider == "openrouter":
            if self.model.is_claude:  # The other makers cache unasked.
                body["cache_control"] = {"type": "ephemeral"}
            if self.effort or self.model.thinks:
                body["reasoning"] = {"effort": self.effort} if self.effort else {"enabled": True}
        elif self.effort:
            body["reasoning_effort"] = "high" if self.effort in ("xhigh", "max") else self.effort
        return body

    def _assistant(self, content: list[Block]) -> dict[str, Any]:
        message: dict[str, Any] = {"role": "assistant", "content": text_of(content)}
        for block in content:
            if block["type"] == "thinking":
                message |= block.get("echo", {})
            elif block["type"] == "tool_use":
                unsigned = self.model.provider == "gemini" and "tool_calls" not in message
                echo = block.get("echo") or (_UNSIGNED if unsigned else {})
                arguments = json.dumps(block["input"], ensure_ascii=False)
                function = {"name": block["name"], "arguments": arguments}
                call = {"id": block["id"], "type": "function", "function": function, **echo}
                message.setdefault("tool_calls", []).append(call)
        if not message["content"]:
            message["content"] = None
        return message


def _user(content: list[Block]) -> Iterator[dict[str, Any]]:
    """A tool's message holds only text, so its images follow as the user's."""
    said: list[Block] = []
    for block in content:
        if block["type"] == "tool_result":
            text, images = parts_of(block)
            yield {"role": "tool", "tool_call_id": block["tool_use_id"], "content": text}
            said += images
        elif block["type"] in ("text", "image"):
            said.append(block)
    if any(block["type"] == "image" for block in said):
        yield {"role": "user", "content": [_part(block) for block in said]}
    elif said:
        yield {"role": "user", "content": text_of(said)}


def _part(block: Block) -> Block:
    if block["type"] == "image":
        return {"type": "image_url", "image_url": {"url": data_url(block)}}
    return block
