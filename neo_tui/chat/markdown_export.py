"""A session as Markdown for people to read. It shows what was typed, never a phase's body."""

from collections.abc import Iterable

from neo_tui.agent.messages import Prompt, Reply, ToolResult
from neo_tui.chat.receipts import receipt_line
from neo_tui.config.wording import fenced, literal
from neo_tui.session.catalog import Summary
from neo_tui.session.entries import (
    Command,
    Compacted,
    Entry,
    Moved,
    Notice,
    Receipt,
    Report,
    Restored,
    Rewound,
    Steps,
    Told,
)
from neo_tui.session.log import read_entries
from neo_tui.session.titles import SHOWN_ELSEWHERE, title_of
from neo_tui.session.web_searches import searches_of
from neo_tui.store.database import Database


def export_markdown(db: Database, session: Summary) -> str:
    parts = [f"# {literal(session.title or session.id)}"]
    titles: dict[str, str] = {}
    for each in read_entries(db, session.id):
        if isinstance(each.entry, Reply):
            titles |= {call.id: title_of(call, session.cwd) for call in each.entry.calls}
        parts += filter(None, _paragraphs(each.entry, titles))
    return "\n\n".join(parts) + "\n"


def _paragraphs(entry: Entry, titles: dict[str, str]) -> Iterable[str]:
    match entry:
        case Prompt():
            yield "\n".join(f"> {literal(line)}" for line in entry.typed.splitlines())
        case Reply():
            for call, result in searches_of(entry):
                yield from _paragraphs(result, {call.id: title_of(call, "")})
            yield entry.text
        case ToolResult() if entry.tool not in SHOWN_ELSEWHERE or entry.failed:
            title = literal(titles.get(entry.call_id, entry.tool))
            yield f"{'✗' if entry.failed else '✓'} **{title}** {literal(entry.summary)}".strip()
            if entry.diff:
                yield fenced(entry.diff, "diff")
            elif entry.text and entry.tool != "skill":
                yield fenced(entry.text)
        case Command():
            yield fenced(f"$ {entry.command}\n{entry.output}")
        case Steps(checklist):
            yield "\n".join(
                f"- [{'x' if step.status == 'done' else ' '}] {literal(step.text)}"
                for step in checklist.steps
            )
        case Report(findings):
            yield "\n".join(
                f"- **{f.severity}** {literal(f'{f.file}:{f.line} {f.title}. {f.detail}')}"
                for f in findings
            )
        case Receipt():
            yield literal(f"{receipt_line(entry)} {entry.reason}".strip())
        case Notice() | Told() | Moved() | Restored() | Rewound():
            yield literal(entry.text)
        case Compacted():
            yield "*The conversation was compacted here.*"
