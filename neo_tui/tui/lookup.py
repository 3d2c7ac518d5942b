"""Pick a saved session, or a message in one: resume, search, and find in this transcript."""

import re
from pathlib import Path
from typing import TYPE_CHECKING

from neo_tui.chat.choices import sessions_matching
from neo_tui.config.wording import age
from neo_tui.runs.records import run_of_session
from neo_tui.session.catalog import Summary
from neo_tui.session.log import END, read_entries
from neo_tui.session.search import Hit, find_in
from neo_tui.session.search import search as search_index
from neo_tui.tui.board import open_tab
from neo_tui.tui.picker import Choice, Preview, Source, pick_from
from neo_tui.tui.workbench import Workbench

if TYPE_CHECKING:
    from neo_tui.chat.chat import Chat

AROUND = 12  # entries on each side of a hit, and at the end of a session
HERE, EVERYWHERE = "this repository", "all repositories"


async def resume(bench: Workbench, query: str) -> None:
    def rows(chat: "Chat", typed: str, everywhere: bool) -> list[Choice[Summary]]:
        return [
            Choice(each, each.title or "(untitled)", _note(each.cwd * everywhere, each.updated_at))
            for each in sessions_matching(chat.wiring.db, None if everywhere else chat.place, typed)
        ]

    def tail(chat: "Chat", session: Summary) -> Preview:
        return Preview(read_entries(chat.wiring.db, session.id, last=AROUND), Path(session.cwd))

    source = Source[Summary](
        "Resume",
        lambda typed, everywhere: bench.chat.call(lambda chat: rows(chat, typed, everywhere)),
        lambda session: bench.chat.call(lambda chat: tail(chat, session)),
        (HERE, EVERYWHERE),
        "No session here has such a title. /search looks inside them.",
    )
    if session := await pick_from(bench, source, query):
        await open_session(bench, session.id)


async def search(bench: Workbench, query: str) -> None:
    def hits(chat: "Chat", typed: str, here: bool) -> list[Choice[Hit]]:
        return [
            Choice(hit, hit.title, _note(hit.cwd, hit.created_at), hit.snippet, hit.marks)
            for hit in search_index(chat.wiring.db, typed, chat.place if here else None)
        ]

    source = Source[Hit](
        "Search",
        lambda typed, here: bench.chat.call(lambda chat: hits(chat, typed, here)),
        lambda hit: bench.chat.call(lambda chat: _around(chat, hit)),
        (EVERYWHERE, HERE),
        'No match yet. Type words, a "phrase" or a prefix*.',
    )
    if hit := await pick_from(bench, source, query):
        run = await bench.chat.call(lambda chat: run_of_session(chat.wiring.db, hit.session_id))
        if run and run.session_id == hit.session_id:
            await open_tab(bench, run.id)
        await _go_to(bench, hit)


async def find(bench: Workbench) -> None:
    session_id, entries = bench.tab.status.session_id, await bench.tab.read(0, END)
    finder = await bench.backstage.run(lambda: find_in(session_id, entries))

    def hits(typed: str) -> list[Choice[Hit]]:
        return [
            Choice(hit, _SPEAKERS[hit.kind], f"#{hit.position}", hit.snippet, hit.marks)
            for hit in finder(typed)
        ]

    source = Source[Hit](
        "Find in this session",
        lambda typed, _: bench.chat.call(lambda _: hits(typed)),
        lambda hit: bench.chat.call(lambda chat: _around(chat, hit)),
        empty="No match yet. Any text will do, even part of a word.",
    )
    await _go_to(bench, await pick_from(bench, source))


_SPEAKERS = {"prompt": "You", "reply": "Reply", "result": "Tool output", "command": "Your command"}


async def open_session(bench: Workbench, session_id: str) -> bool:
    """In the tab that has it, else in this chat's, or a new one if that is at work or unsaved."""
    bench.make_way()
    if holder := next((tab for tab in bench.tabs if tab.status.session_id == session_id), None):
        bench.choose(holder)
        return True
    if bench.chat.status.busy_since or bench.chat.status.unsaved:
        await bench.add_chat()
    bench.choose(bench.chat)
    return await bench.chat.resume(session_id)


async def _go_to(bench: Workbench, hit: Hit | None) -> None:
    if hit and await open_session(bench, hit.session_id):
        await bench.tab.load_back_to(hit.position - AROUND * 4)
        bench.tab.call_after_refresh(bench.tab.transcript.reveal, hit.position, _pattern(hit))


def _around(chat: "Chat", hit: Hit) -> Preview:
    start, stop = hit.position - AROUND, hit.position + AROUND
    entries = read_entries(chat.wiring.db, hit.session_id, start, stop)
    return Preview(entries, Path(hit.cwd), (hit.position, _pattern(hit)))


def _pattern(hit: Hit) -> re.Pattern[str]:
    """The words as this message spells them."""
    words = sorted({hit.snippet[start:end] for start, end in hit.marks}, key=len, reverse=True)
    return re.compile("|".join(map(re.escape, words)) or "(?!)", re.IGNORECASE)


def _note(cwd: str, moment: float) -> str:
    return f"{Path(cwd).name}  {age(moment)}".strip()
