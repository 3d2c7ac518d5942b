"""Export a session as Markdown. It shows what was typed, never a phase's expanded prompt."""

from collections.abc import Iterable
from typing import assert_never

from neo_tui.agent.messages import Prompt, Reply, ToolResult
from neo_tui.chat.format import HiddenEntry, TextEntry, format_receipt
from neo_tui.config.format import code_fence, escape_markdown
from neo_tui.role.results import format_finding
from neo_tui.session.call_display import TOOLS_SHOWN_ELSEWHERE, find_web_searches, format_call_title
from neo_tui.session.catalog import SessionSummary
from neo_tui.session.entries import (
    ChecklistUpdated,
    Compacted,
    Entry,
    Receipt,
    ReviewReport,
    UserShellCommand,
)
from neo_tui.session.store import read_entries
from neo_tui.store.database import Database


def export_markdown(db: Database, session: SessionSummary) -> str:
    parts = [f"# {escape_markdown(session.title or session.id)}"]
    titles: dict[str, str] = {}
    for each in read_entries(db, session.id):
        if isinstance(each.entry, Reply):
            titles |= {call.id: format_call_title(call, session.cwd) for call in each.entry.calls}
        parts += filter(None, _format_entry(each.entry, titles))
    return "\n\n".join(parts) + "\n"


def _format_entry(entry: Entry, titles: dict[str, str]) -> Iterable[str]:
    match entry:
        case Prompt():
            yield "\n".join(f"> {escape_markdown(line)}" for line in entry.typed.splitlines())
        case Reply():
            for call, result in find_web_searches(entry):
                yield from _format_entry(result, {call.id: format_call_title(call, "")})
            yield entry.text
        case ToolResult() if entry.tool in TOOLS_SHOWN_ELSEWHERE and not entry.failed:
            pass
        case ToolResult():
            title = escape_markdown(titles.get(entry.call_id, entry.tool))
            glyph = "✗" if entry.failed else "✓"
            yield f"{glyph} **{title}** {escape_markdown(entry.summary)}".strip()
            if entry.diff:
                yield code_fence(entry.diff, "diff")
            elif entry.text and entry.tool != "skill":
                yield code_fence(entry.text)
        case UserShellCommand():
            yield code_fence(f"$ {entry.command}\n{entry.output}")
        case ChecklistUpdated(checklist):
            yield "\n".join(
                f"- [{'x' if step.status == 'done' else ' '}] {escape_markdown(step.text)}"
                for step in checklist.steps
            )
        case ReviewReport(findings):
            yield "\n".join(f"- {escape_markdown(format_finding(each))}" for each in findings)
        case Receipt():
            yield escape_markdown(f"{format_receipt(entry)} {entry.reason}".strip())
        case Compacted():
            yield "*The conversation was compacted here.*"
        case _ if isinstance(entry, TextEntry):
            yield escape_markdown(entry.text)
        case _ if isinstance(entry, HiddenEntry):
            pass
        case _:
            assert_never(entry)
