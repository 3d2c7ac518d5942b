"""The commands that answer in Markdown: the context, the cost, the diff and the notes."""

import asyncio
from typing import TYPE_CHECKING

from neo_tui.chat.events import Info
from neo_tui.config.wording import counted, dollars, fenced, literal, tokens

if TYPE_CHECKING:
    from neo_tui.chat.chat import Chat


async def context(chat: "Chat", _: str) -> None:
    context, window = chat.session.context, chat.wiring.window(chat.session.log.model)
    of = f"of {tokens(window)} ({context.tokens / window:.0%})" if window else "(window unknown)"
    rows = [
        f"| {part} | {tokens(size)} | {'█' * round(24 * size / context.tokens) or '▏'} |"
        for part, size in context.breakdown()
    ]
    heading = f"**Context** holds about {tokens(context.tokens)} tokens {of}.\n"
    stale = chat.session.staleness()
    rows += [f"\nChanged since this session began: {stale}. `/clear` picks that up."] * bool(stale)
    chat.emit(Info("\n".join([heading, "| Part | Tokens | Share |", "|---|--:|---|", *rows])))


async def cost(chat: "Chat", _: str) -> None:
    from neo_tui.journal.report import cost_report

    report, cap = cost_report(chat.wiring.db), chat.wiring.ledger.caps()[0]
    heading = (
        f"**This session** has cost {chat.session.log.spend}. Today's budget is {dollars(cap)}.\n"
    )
    rows = [f"| {literal(name)} | {day} | {ever} |" for name, day, ever in report.rows()]
    chat.emit(Info("\n".join([heading, "| Spent | Today | All time |", "|---|--:|--:|", *rows])))


async def diff(chat: "Chat", path: str) -> None:
    """As text, for a front end that has no viewer."""
    from neo_tui.repo.changes import browsable_changes

    changes = await chat.wiring.workspace.call(browsable_changes, chat.place.root, path)
    parts = [f"{counted(len(changes.files), 'file')} against {literal(changes.fork.base)}."]
    if changes.caveat:
        parts.append(literal(changes.caveat))
    for file in changes.files:
        parts.append(
            f"{file.status.name.capitalize()} {literal(file.path)}, +{file.added} −{file.removed}"
        )
        parts += [fenced(file.diff, "diff")] * bool(path and file.diff)
    chat.emit(Info("\n\n".join(parts + ["`/diff PATH` shows a diff."] * (not path))))


async def memory(chat: "Chat", typed: str) -> None:
    from neo_tui.session.notebook import remember, show_memory

    verb, text = [*typed.split(maxsplit=1), "", ""][:2]
    if verb.lower() == "add":
        note = await asyncio.to_thread(remember, chat.place, text)
        chat.emit(Info(f"Remembered, as note {note.id}."))
    else:
        chat.emit(Info(await asyncio.to_thread(show_memory, chat.place, typed)))
