"""A session as Markdown for people to read. It shows what was typed, never a phase's body."""

import re
from collections.abc import Iterable

from neo_tui.agent.messages import Prompt, Reply, ToolResult
from neo_tui.chat.receipts import receipt_line
from neo_tui.session.catalog import Summary
from neo_tui.session.entries import Command, Compacted, Entry, Notice, Receipt, Report, Steps
from neo_tui.session.log import read_entries
from neo_tui.session.titles import SHOWN_ELSEWHERE, title_of
from neo_tui.store.database import Database


def export_markdown(db: Database, session: Summary) -> str:
    parts = [f"# {_literal(session.title or session.id)}"]
    titles: dict[str, str] = {}
    for each in read_entries(db, session.id):
        if isinstance(each.entry, Reply):
            titles |= {call.id: title_of(call, session.cwd) for call in each.entry.calls}
        parts += filter(None, _paragraphs(each.entry, titles))
    return "\n\n".join(parts) + "\n"


def _paragraphs(entry: Entry, titles: dict[str, str]) -> Iterable[str]:
    match entry:
        case Prompt():
            yield "\n".join(f"> {_literal(line)}" for line in entry.typed.splitlines())
        case Reply():
            yield entry.text
        case ToolResult() if entry.tool not in SHOWN_ELSEWHERE or entry.failed:
            title = _literal(titles.get(entry.call_id, entry.tool))
            yield f"{'✗' if entry.failed else '✓'} **{title}** {_literal(entry.summary)}".strip()
            if entry.diff:
                yield _fenced(entry.diff, "diff")
            elif entry.tool != "skill":
                yield _fenced(entry.text)
        case Command():
            yield _fenced(f"$ {entry.command}\n{entry.output}")
        case Steps(checklist):
            yield "\n".join(
                f"- [{'x' if step.status == 'done' else ' '}] {_literal(step.text)}"
                for step in checklist.steps
            )
        case Report(findings):
            yield "\n".join(
                f"- **{f.severity}** {_literal(f'{f.file}:{f.line} {f.title}. {f.detail}')}"
                for f in findings
            )
        case Receipt():
            yield _literal(f"{receipt_line(entry)} {entry.reason}".strip())
        case Notice():
            yield _literal(entry.text)
        case Compacted():
            yield "*The conversation was compacted here.*"


def _literal(text: str) -> str:
    return re.sub(r"[\\`*<\[]", r"\\\g<0>", text)


def _fenced(text: str, language: str = "") -> str:
    fence = "`" * max(3, 1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence}{language}\n{text.rstrip()}\n{fence}"
