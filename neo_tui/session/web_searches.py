"""Read the searches that a provider made for the model as calls, to be shown like any other."""

from typing import Any

from neo_tui.agent.messages import Block, Reply, ToolCall, ToolResult
from neo_tui.config.wording import counted

NAME = "web_search"


def searches_of(reply: Reply) -> list[tuple[ToolCall, ToolResult]]:
    return [search for block in reply.content if (search := search_at(block, reply))]


def search_at(block: Block, reply: Reply) -> tuple[ToolCall, ToolResult] | None:
    match block:
        case {"type": "server_tool_use", "name": "web_search", "id": id, "input": dict(asked)}:
            answers = (b.get("content") for b in reply.content if b.get("tool_use_id") == id)
            return ToolCall(id, NAME, asked), _result(id, next(answers, None))
        case {"type": "web_search_call", "echo": dict(item)}:
            id, action = item.get("id", ""), item.get("action") or {}
            query = "; ".join(action.get("queries") or ()) or action.get("query")
            failure = {"error_code": "failed"} if item.get("status") == "failed" else None
            call = ToolCall(id, NAME, {"query": query, "url": action.get("url")})
            return call, _result(id, failure or action.get("sources"))
    return None


def _result(id: str, found: Any) -> ToolResult:
    match found:
        case {"error_code": str(code)}:
            cause = f"The provider's search failed ({code})."
            return ToolResult(id, NAME, cause, failed=True)
        case list(pages):
            lines = (f"{page.get('title', '')} {page.get('url', '')}".strip() for page in pages)
            return ToolResult(id, NAME, "\n".join(lines), summary=counted(len(pages), "page"))
    return ToolResult(id, NAME, "")  # OpenAI names no pages, and a paused search has none yet.
