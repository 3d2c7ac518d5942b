"""Line mode's /help, /resume, /search and /rewind, which offer choices as numbered lists."""

from collections.abc import Awaitable, Callable
from pathlib import Path

from neo_tui.agent.messages import Prompt
from neo_tui.chat.commands import COMMANDS, PREFIX_HELP
from neo_tui.chat.holder import ChatHolder
from neo_tui.config.errors import UsageError
from neo_tui.config.format import escape_markdown, format_age, one_line

KEY_HELP = """\
Enter sends. During a turn, prose steers it and a phase waits its turn.
A backslash before Enter, or Alt+Enter, starts a new line.
Ctrl+C interrupts, or clears the line. Ctrl+D leaves.
Tab completes. Up and Down recall earlier messages. Shift+Tab turns read-only on and off."""


async def _help(holder: ChatHolder, _: str) -> None:
    lines = [KEY_HELP, "In a message:", *(f"  {typed}: {about}" for typed, about in PREFIX_HELP)]
    phases, pipelines = await holder.chat.completer.list_definitions()
    commands = {name: command.description for name, command in COMMANDS.items()}
    for heading, named in (("Phases", phases), ("Commands", commands), ("Pipelines", pipelines)):
        lines += [f"{heading}:", *(f"  /{name}: {about}" for name, about in named.items())]
    holder.chat.front_end.reply(escape_markdown("\n".join(lines)))


async def _resume(holder: ChatHolder, query: str) -> None:
    chat = holder.chat
    chat.require_idle()
    choices = [
        (f"{each.title or 'Untitled'}, {format_age(each.updated_at)}", each.id)
        for each in chat.saved.matching(query)
    ]
    none = "No session here has such a title." if query else "No session is saved here."
    if id := await chat.front_end.pick(
        "Resume which session?", choices, f"{none} Try /search WORDS."
    ):
        await holder.resume(id)


async def _search(holder: ChatHolder, query: str) -> None:
    if not query:
        raise UsageError("Say what to look for: /search WORDS.")
    choices = [
        (
            f"{one_line(hit.snippet, 120)} (in {one_line(hit.title, 40)}, "
            f"{Path(hit.cwd).name}, {format_age(hit.created_at)})",
            hit.session_id,
        )
        for hit in holder.chat.saved.search(query)
    ]
    if id := await holder.chat.front_end.pick(
        "Open which match's session?", choices, "Nothing matches."
    ):
        await holder.resume(id)


async def _rewind(holder: ChatHolder, _: str) -> None:
    chat = holder.chat
    chat.require_idle()
    choices = chat.list_messages([Prompt])
    title = "Go back to before which message? The latest is first."
    if chosen := await chat.front_end.pick(title, choices, "There is no message to go back to."):
        chat.undo.rewind(chosen.position)


FRONT_END_COMMANDS: dict[str, Callable[[ChatHolder, str], Awaitable[None]]] = {
    "help": _help,
    "resume": _resume,
    "search": _search,
    "rewind": _rewind,
}
