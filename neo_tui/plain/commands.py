"""The commands that belong to a front end, as numbered lists."""

import asyncio
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import TypeVar

from neo_tui.agent.messages import Prompt
from neo_tui.chat import undo
from neo_tui.chat.chat import Chat
from neo_tui.chat.choices import messages_of, sessions_matching
from neo_tui.chat.commands import COMMANDS, SIGILS
from neo_tui.chat.completion import described_pipelines
from neo_tui.chat.events import Info
from neo_tui.chat.switching import Seat
from neo_tui.config.errors import UsageError
from neo_tui.config.wording import age, literal, one_line
from neo_tui.session.questions import Question
from neo_tui.session.search import search

T = TypeVar("T")
PAGE = 9
KEYS = """\
Enter sends. During a turn, prose steers it and a phase waits its turn.
A backslash before Enter, or Alt+Enter, starts a new line.
Ctrl+C interrupts, or clears the line. Ctrl+D leaves.
Tab completes. Up and Down recall earlier messages. Shift+Tab turns read-only on and off."""


async def _help(seat: Seat, _: str) -> None:
    lines = [KEYS, "In a message:", *(f"  {typed}: {about}" for typed, about in SIGILS)]
    for heading, named in (("Phases:", seat.chat.launch.phases), ("Commands:", COMMANDS)):
        lines += [heading, *(f"  /{name}: {each.description}" for name, each in named.items())]
    pipelines = await asyncio.to_thread(described_pipelines, seat.chat.place)
    lines += ["Pipelines:", *(f"  /{name}: {about}" for name, about in pipelines.items())]
    seat.chat.emit(Info(literal("\n".join(lines))))


async def _resume(seat: Seat, query: str) -> None:
    chat = seat.chat
    chat.require_idle()
    choices = [
        (f"{each.title or 'Untitled'}, {age(each.updated_at)}", each.id)
        for each in sessions_matching(chat.wiring.db, chat.place, query)
    ]
    none = "No session here has such a title." if query else "No session is saved here."
    if id := await _pick(chat, "Resume which session?", choices, f"{none} Try /search WORDS."):
        await seat.resume(id)


async def _search(seat: Seat, query: str) -> None:
    if not query:
        raise UsageError("Say what to look for: /search WORDS.")
    choices = [
        (
            f"{one_line(hit.snippet, 120)} (in {one_line(hit.title, 40)}, "
            f"{Path(hit.cwd).name}, {age(hit.created_at)})",
            hit.session_id,
        )
        for hit in search(seat.chat.wiring.db, query)
    ]
    if id := await _pick(seat.chat, "Open which match's session?", choices, "Nothing matches."):
        await seat.resume(id)


async def _rewind(seat: Seat, _: str) -> None:
    chat = seat.chat
    chat.require_idle()
    choices = messages_of(chat.session.log, [Prompt])
    title = "Go back to before which message? The latest is first."
    if chosen := await _pick(chat, title, choices, "There is no message to go back to."):
        undo.rewind(chat, chosen.position)


async def _pick(chat: Chat, title: str, choices: list[tuple[str, T]], none: str) -> T | None:
    if not choices:
        chat.emit(Info(none))
    while choices:
        page, choices = choices[:PAGE], choices[PAGE:]
        more = [f"More: {len(choices):,} left"] * bool(choices)
        answer = await chat.confirm(Question(title, (*(label for label, _ in page), *more)))
        if answer != PAGE:
            return None if answer is None else page[answer][1]
    return None


OWN_COMMANDS: dict[str, Callable[[Seat, str], Awaitable[None]]] = {
    "help": _help,
    "resume": _resume,
    "search": _search,
    "rewind": _rewind,
}
