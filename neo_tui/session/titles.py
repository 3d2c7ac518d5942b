"""Describe a tool call in one line: a verb and what it acts on."""

from pathlib import Path

from neo_tui.agent.messages import ToolCall
from neo_tui.config.wording import one_line

SHOWN_ELSEWHERE = ("workflow", "findings")  # as the checklist, and as the findings
_SUBJECTS = (
    *("command", "pattern", "path", "url", "query", "question"),
    *("name", "prompt", "base", "action", "id", "text"),
)


def verb_of(tool: str) -> str:
    return tool.removesuffix("_file").replace("_", " ").capitalize().replace("Mcp", "MCP")


def subject_of(call: ToolCall, cwd: Path | str) -> str:
    given = [str(call.arguments[key]) for key in _SUBJECTS if call.arguments.get(key)]
    return one_line(" · ".join(value.removeprefix(f"{cwd}/") for value in given), 300)


def title_of(call: ToolCall, cwd: Path | str) -> str:
    return f"{verb_of(call.name)} {subject_of(call, cwd)}".strip()
