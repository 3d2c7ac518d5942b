"""Ask OpenAI for a reply in its Responses API, the one that carries reasoning between calls."""

import hashlib
import json
from collections.abc import AsyncGenerator, Iterator
from typing import Any

from msgspec import Struct

from neo_tui.agent.events import Delta
from neo_tui.agent.messages import Block, Reply, text_block
from neo_tui.agent.protocols import Request
from neo_tui.config.settings import Effort
from neo_tui.providers.connection import Connection
from neo_tui.providers.models import Model
from neo_tui.providers.openai_blocks import data_url, function_of, parts_of
from neo_tui.providers.openai_responses_stream import ResponseAssembly
from neo_tui.providers.origins import Turn, translated

_LONGEST_CALL_ID = 64


class Responses(Struct, frozen=True):
    connection: Connection
    model: Model
    effort: Effort | None = None

    def stream(self, request: Request) -> AsyncGenerator[Delta | Reply, None]:
        body, assembly = self._body(request), ResponseAssembly(self.model)
        return self.connection.stream(self.model, "/responses", body, request.memo, assembly)

    def _body(self, request: Request) -> dict[str, Any]:
        def convert(turn: Turn) -> list[dict[str, Any]]:
            return list((_user if turn["role"] == "user" else _assistant)(turn["content"]))

        items = translated(request, self.model, convert)
        body: dict[str, Any] = {
            "model": self.model.id,
            "max_output_tokens": request.max_output or self.model.max_output,
            "stream": True,
            "store": False,
            "instructions": request.system,
            # Strict schemas would make every optional argument a required one.
            "tools": [
                {"type": "function", **function_of(t), "strict": False} for t in request.tools
            ],
            "input": items,
        }
        if self.model.searches and request.tools:
            body["tools"].append({"type": "web_search"})
            body["max_tool_calls"] = self.model.searches  # It counts built-in tools only.
        if self.model.thinks:
            body["include"] = ["reasoning.encrypted_content"]
            body["reasoning"] = {"summary": "auto"}
            if self.effort:
                body["reasoning"]["effort"] = self.effort
        return body


def _user(content: list[Block]) -> Iterator[dict[str, Any]]:
    for block in content:
        if block["type"] == "tool_result":
            text, images = parts_of(block)
            output = [_part(each) for each in (text_block(text), *images)] if images else text
            call_id = _call_id(block["tool_use_id"])
            yield {"type": "function_call_output", "call_id": call_id, "output": output}
    if parts := [_part(block) for block in content if block["type"] in ("text", "image")]:
        yield {"role": "user", "content": parts}


def _assistant(content: list[Block]) -> Iterator[dict[str, Any]]:
    """An item's id ties it to the reasoning before it, and is refused without that."""
    reasoned = False
    for block in content:
        echo = block.get("echo", {})
        reasoned = reasoned or bool(echo.get("encrypted_content"))
        match block["type"]:
            case "text" if reasoned and echo:
                part = {"type": "output_text", "text": block["text"], "annotations": []}
                yield {**echo, "content": [part]}
            case "text":
                phase = {"phase": echo["phase"]} if echo.get("phase") else {}
                yield {"role": "assistant", "content": block["text"], **phase}
            case "tool_use":
                yield {
                    **(echo if reasoned else {}),
                    "type": "function_call",
                    "call_id": _call_id(block["id"]),
                    "name": block["name"],
                    "arguments": json.dumps(block["input"], ensure_ascii=False),
                }
            case _ if reasoned and echo:
                yield echo


def _part(block: Block) -> dict[str, Any]:
    if block["type"] == "image":
        return {"type": "input_image", "image_url": data_url(block), "detail": "auto"}
    return {"type": "input_text", "text": block["text"]}


def _call_id(id: str) -> str:
    return id if len(id) <= _LONGEST_CALL_ID else hashlib.sha256(id.encode()).hexdigest()
