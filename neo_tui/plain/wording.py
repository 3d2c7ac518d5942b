"""Say in words what the full screen shows with glyphs, colours and boxes."""

import re
from collections.abc import Iterator
from textwrap import indent

from neo_tui.chat.receipts import details_of, headline_of
from neo_tui.config.wording import counted, tokens
from neo_tui.session.entries import Command, Compacted, Entry, Receipt, Report
from neo_tui.session.questions import Question
from neo_tui.workflow.checklist import Checklist

MOST_ITEMS = 200
_MARKUP = re.compile(r"\\([\\`*<\[|_])|\*\*|[█▏]")


def words_for(entry: Entry) -> str:
    """For what stands between the messages. An entry that the screen does not show has none."""
    match entry:
        case Report(findings):
            lines = [f"{counted(len(findings), 'finding')}."]
            for found in findings:
                lines += [f"  {found.severity}, {found.file}:{found.line}: {found.title}"]
                lines += [indent(found.detail, "    ")] * bool(found.detail)
            return "\n".join(lines)
        case Command(command, output, status):
            ending = "stopped" if status is None else f"exit status {status}"
            return f"{output.rstrip()}\nRan {command}: {ending}.".lstrip("\n")
        case Receipt():
            details = details_of(entry).replace(" · ", ", ")
            name = headline_of(entry)
            done = " done" * (entry.outcome == "completed" and bool(entry.label))
            return f"{name}{done}: {details}. {entry.reason}".rstrip()
        case Compacted():
            return f"Compacted the conversation from {tokens(entry.tokens_before)} tokens."
    return getattr(entry, "text", "")


def checklist_words(checklist: Checklist, earlier: Checklist) -> str:
    """Only the steps that have changed, since each line is read aloud."""
    heard = set(enumerate(earlier.steps, 1))
    lines = [
        f"  {number}. {step.status}: {step.text}"
        for number, step in enumerate(checklist.steps, 1)
        if (number, step) not in heard
    ]
    return "\n".join([f"Checklist, {checklist.done} of {len(checklist.steps)} done.", *lines])


def question_words(question: Question) -> str:
    action = (question.path, question.command, question.diff, question.note)
    lines = [f"Question: {question.title}"]
    if question.ticks:
        items = question.ticks.items
        lines += [f"    item {number}: {item}" for number, item in enumerate(items[:MOST_ITEMS], 1)]
        if len(items) > MOST_ITEMS:
            lines.append(f"    and {len(items) - MOST_ITEMS:,} more")
        lines.append("    To untick items, type -2, -2 5-9, -some/text or -*. A + ticks them.")
    lines += [indent(part.rstrip("\n"), "    ") for part in action if part]
    lines += [f"  {number}. {option}" for number, option in enumerate(question.options, 1)]
    return "\n".join(lines)


def ways_to_answer(question: Question) -> str:
    if not question.options:
        return "Type your answer."
    choice = "a number, y or n" if question.yes_or_no else "a number"
    return f"Type {choice}, or {'your own words' if question.takes_words else 'Enter to skip'}."


def without_markup(markdown: str) -> str:
    """For neo's own Markdown. A table's row names its columns, since a listener cannot look up."""
    return "\n".join(_plain_lines(markdown))


def _plain_lines(markdown: str) -> Iterator[str]:
    fence, columns = "", list[str]()
    for line in markdown.split("\n"):
        if fence:
            fence = "" if line == fence else fence
            yield from [f"    {line}"] * bool(fence)
        elif opening := re.match("`{3,}", line):
            fence = opening[0]
        elif not line.startswith("|"):
            columns = []
            yield _MARKUP.sub(r"\1", line)
        elif line.strip("|-: "):
            cells = [_MARKUP.sub(r"\1", cell).strip() for cell in re.split(r"(?<!\\)\|", line)[1:]]
            if columns:
                pairs = zip(columns[1:], cells[1:], strict=False)
                yield f"{cells[0]}: " + ", ".join(f"{name} {cell}" for name, cell in pairs if cell)
            columns = columns or cells
