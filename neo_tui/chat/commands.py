"""The native slash commands. A new one is a function, and one line in the table."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING

from msgspec import Struct

from neo_tui.chat.background import inbox_command, run_command, runs_command
from neo_tui.chat.events import Info
from neo_tui.chat.undo import redo, undo
from neo_tui.config import credentials
from neo_tui.config.errors import UsageError
from neo_tui.config.paths import abbreviate
from neo_tui.config.wording import counted, dollars, fenced, literal, tokens
from neo_tui.providers.models import ALIASES
from neo_tui.session.questions import Question

if TYPE_CHECKING:
    from neo_tui.chat.chat import Chat

IN_THE_SHELL = "That command works only in the shell. Run `neo` to open it."
SIGILS = (
    ("@path, @path:10-40", "Attach a file, some of its lines, or an image"),
    ("$name", "Apply a skill"),
    ("!command", "Run it now. The output goes with your next message"),
)


class NativeCommand(Struct, frozen=True):
    description: str
    run: Callable[["Chat", str], Awaitable[None]]


async def take_key(chat: "Chat", key: str) -> None:
    """A pasted key is a command too: it is neither sent as a message nor kept in the history."""
    chat.require_idle()
    provider, connections = credentials.save_key(key), chat.wiring.connection
    chat.wiring.masker.learn(key.strip())
    await connections.close()
    model = chat.session.log.model
    chat.use_model(connections.name(provider, "opus") if connections.missing_key(model) else model)
    file = abbreviate(credentials.key_file(provider))
    saved = f"Your key is saved in `{file}`. Only you can read it."
    if credentials.find_key(provider) != key.strip():
        saved += f" `{credentials.key_variable(provider)}` is set, and is used instead."
    if chat.session.log.model != model:
        saved += f" To keep to its provider, run `neo config set provider {provider}`."
    chat.emit(Info(saved))


async def _front_end(chat: "Chat", _: str) -> None:
    """A front end that can run the command never passes it on."""
    raise UsageError(IN_THE_SHELL)


async def _clear(chat: "Chat", _: str) -> None:
    chat.switch_to(None)


async def _compact(chat: "Chat", focus: str) -> None:
    chat.require_idle()
    if not chat.session.context.replies:
        raise UsageError("There is nothing to compact yet.")
    chat.work.occupy(lambda: chat.session.compact(focus))


async def _model(chat: "Chat", name: str) -> None:
    chat.require_idle()
    if not name:
        options = tuple(
            dict.fromkeys([chat.session.log.model, *await chat.wiring.connection.available()])
        )
        answer = await chat.ask(Question("Which model?", options, "Or type any model's id."))
        name = options[answer] if isinstance(answer, int) else answer
    if len(name.split()) != 1:
        raise UsageError(f"A model's name is one word: {', '.join(ALIASES)}, or an id.")
    if problem := chat.wiring.connection.missing_key(name):
        raise UsageError(problem)
    chat.require_idle()
    chat.use_model(name)


async def _context(chat: "Chat", _: str) -> None:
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


async def _cost(chat: "Chat", _: str) -> None:
    from neo_tui.journal.report import cost_report

    report, cap = cost_report(chat.wiring.db), chat.wiring.ledger.caps()[0]
    heading = (
        f"**This session** has cost {chat.session.log.spend}. Today's budget is {dollars(cap)}.\n"
    )
    rows = [f"| {literal(name)} | {day} | {ever} |" for name, day, ever in report.rows()]
    chat.emit(Info("\n".join([heading, "| Spent | Today | All time |", "|---|--:|--:|", *rows])))


async def _diff(chat: "Chat", path: str) -> None:
    """As text, for a front end that has no viewer."""
    from neo_tui.repo.changes import read_changes

    changes = await chat.wiring.workspace.call(read_changes, chat.place.root, None, path)
    parts = [f"{counted(len(changes.files), 'file')} against {literal(changes.fork.base)}."]
    for file in changes.files:
        parts.append(
            f"{file.status.name.capitalize()} {literal(file.path)}, +{file.added} −{file.removed}"
        )
        parts += [fenced(file.diff, "diff")] * bool(path and file.diff)
    chat.emit(Info("\n\n".join(parts + ["`/diff PATH` shows a diff."] * (not path))))


async def _drafts(chat: "Chat", name: str) -> None:
    from neo_tui.chat.review.drafts import show_as_text

    await show_as_text(chat, name)


async def _memory(chat: "Chat", typed: str) -> None:
    from neo_tui.session.notebook import remember, show_memory

    verb, text = [*typed.split(maxsplit=1), "", ""][:2]
    if verb.lower() == "add":
        note = await asyncio.to_thread(remember, chat.place, text)
        chat.emit(Info(f"Remembered, as note {note.id}."))
    else:
        chat.emit(Info(await asyncio.to_thread(show_memory, chat.place, typed)))


COMMANDS = {
    "help": NativeCommand("Show the keys and commands", _front_end),
    "clear": NativeCommand("Start a new session, and keep this one", _clear),
    "resume": NativeCommand("Reopen a saved session", _front_end),
    "search": NativeCommand("Search every saved session", _front_end),
    "undo": NativeCommand("Take back the last turn's edits", undo),
    "redo": NativeCommand("Take back an undo", redo),
    "rewind": NativeCommand("Go back to before a message: files, conversation or both", _front_end),
    "diff": NativeCommand("View the branch's changes, or a file", _diff),
    "drafts": NativeCommand("Edit and submit a pull request's draft review", _drafts),
    "run": NativeCommand("Hand work to an agent in the background", run_command),
    "runs": NativeCommand("Show the background runs", runs_command),
    "inbox": NativeCommand("Answer what needs you", inbox_command),
    "model": NativeCommand("Switch to another model", _model),
    "compact": NativeCommand("Summarise the conversation to make room", _compact),
    "context": NativeCommand("Show what fills the model's window", _context),
    "memory": NativeCommand("List or search the notes, or add one: add TEXT", _memory),
    "cost": NativeCommand("Show what was spent", _cost),
    "quit": NativeCommand("Leave neo", _front_end),
    "exit": NativeCommand("Leave neo", _front_end),
}
