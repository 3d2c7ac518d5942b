"""Conversions shared by OpenAI's Chat Completions and Responses APIs."""

from typing import Any

from neo_tui.agent.messages import ContentBlock, Usage


def data_url(image: ContentBlock) -> str:
    return f"data:{image['source']['media_type']};base64,{image['source']['data']}"


def to_function_schema(tool: dict[str, Any]) -> dict[str, Any]:
    return {
        "name": tool["name"],
        "description": tool["description"],
        "parameters": tool["input_schema"],
    }


def split_tool_result(result: ContentBlock) -> tuple[str, list[ContentBlock]]:
    """A tool result's text and images. No field says that it failed, so the text does."""
    content, prefix = result["content"], "Error: " if result.get("is_error") else ""
    if isinstance(content, str):
        return prefix + content, []
    text = "\n\n".join(block["text"] for block in content if block["type"] == "text")
    return prefix + text, [block for block in content if block["type"] == "image"]


def parse_usage(
    prompt: int, details: dict[str, Any] | None, output: int, searches: int = 0
) -> Usage:
    """Build a `Usage` from OpenAI's counts, whose prompt count includes cache reads and writes."""
    read = (details or {}).get("cached_tokens") or 0
    written = (details or {}).get("cache_write_tokens") or 0
    return Usage(max(0, prompt - read - written), output, read, written, searches)
