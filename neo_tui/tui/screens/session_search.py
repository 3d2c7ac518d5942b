"""Pick a saved session, or a message in one: resume, search, and find in this transcript."""

import re
from pathlib import Path
from typing import TYPE_CHECKING

from neo_tui.chat.pickers import filter_sessions
from neo_tui.config.format import format_age
from neo_tui.runs.store import find_run_by_session
from neo_tui.session.catalog import SessionSummary
from neo_tui.session.search import Hit, make_session_searcher
from neo_tui.session.search import search as search_index
from neo_tui.session.store import END_POSITION, read_entries
from neo_tui.tui.screens.picker import Choice, PickerSource, Preview, pick_from
from neo_tui.tui.screens.runs_board import open_run_tab
from neo_tui.tui.workbench import Workbench

if TYPE_CHECKING:
    from neo_tui.chat.chat import Chat

PREVIEW_ENTRIES = 12  # entries on each side of a hit, and at the end of a session
HERE, EVERYWHERE = "this repository", "all repositories"
_SPEAKERS = {"prompt": "You", "reply": "Reply", "result": "Tool output", "command": "Your command"}


async def resume(bench: Workbench, query: str) -> None:
    def rows(chat: "Chat", typed: str, everywhere: bool) -> list[Choice[SessionSummary]]:
        return [
            Choice(
                each,
                each.title or "(untitled)",
                _format_folder_and_age(each.cwd if everywhere else "", each.updated_at),
            )
            for each in filter_sessions(
                chat.runtime.db, None if everywhere else chat.project, typed
            )
        ]

    def tail(chat: "Chat", session: SessionSummary) -> Preview:
        return Preview(
            read_entries(chat.runtime.db, session.id, last=PREVIEW_ENTRIES), Path(session.cwd)
        )

    source = PickerSource[SessionSummary](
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
            Choice(
                hit,
                hit.title,
                _format_folder_and_age(hit.cwd, hit.created_at),
                hit.snippet,
                hit.marks,
            )
            for hit in search_index(chat.runtime.db, typed, chat.project if here else None)
        ]

    source = PickerSource[Hit](
        "Search",
        lambda typed, here: bench.chat.call(lambda chat: hits(chat, typed, here)),
        lambda hit: bench.chat.call(lambda chat: _preview_hit(chat, hit)),
        (EVERYWHERE, HERE),
        'No match yet. Type words, a "phrase" or a prefix*.',
    )
    if hit := await pick_from(bench, source, query):
        run = await bench.chat.call(
            lambda chat: find_run_by_session(chat.runtime.db, hit.session_id)
        )
        if run and run.session_id == hit.session_id:
            await open_run_tab(bench, run.id)
        await _go_to_hit(bench, hit)


async def find(bench: Workbench) -> None:
    session_id, entries = bench.tab.status.session_id, await bench.tab.read(0, END_POSITION)
    finder = await bench.worker_loop.run(lambda: make_session_searcher(session_id, entries))

    def hits(typed: str) -> list[Choice[Hit]]:
        return [
            Choice(hit, _SPEAKERS[hit.kind], f"#{hit.position}", hit.snippet, hit.marks)
            for hit in finder(typed)
        ]

    source = PickerSource[Hit](
        "Find in this session",
        lambda typed, _: bench.chat.call(lambda _: hits(typed)),
        lambda hit: bench.chat.call(lambda chat: _preview_hit(chat, hit)),
        empty="No match yet. Any text will do, even part of a word.",
    )
    await _go_to_hit(bench, await pick_from(bench, source))


async def open_session(bench: Workbench, session_id: str) -> bool:
    """Show a session, and return whether it opened.

    Use the tab that has it, else the current chat's, or a new one if that is busy or unsaved.
    """
    bench.uncover_transcript()
    if holder := next((tab for tab in bench.tabs if tab.status.session_id == session_id), None):
        bench.select_tab(holder)
        return True
    if bench.chat.status.busy_since or bench.chat.status.unsaved:
        await bench.add_chat()
    bench.select_tab(bench.chat)
    return await bench.chat.resume(session_id)


async def _go_to_hit(bench: Workbench, hit: Hit | None) -> None:
    if hit and await open_session(bench, hit.session_id):
        await bench.tab.load_back_to(hit.position - PREVIEW_ENTRIES * 4)
        bench.tab.call_after_refresh(bench.tab.transcript.reveal, hit.position, _hit_pattern(hit))


def _preview_hit(chat: "Chat", hit: Hit) -> Preview:
    start, stop = hit.position - PREVIEW_ENTRIES, hit.position + PREVIEW_ENTRIES
    entries = read_entries(chat.runtime.db, hit.session_id, start, stop)
    return Preview(entries, Path(hit.cwd), (hit.position, _hit_pattern(hit)))


def _hit_pattern(hit: Hit) -> re.Pattern[str]:
    """Return a pattern for the matched words, as this message spells them."""
    words = sorted({hit.snippet[start:end] for start, end in hit.marks}, key=len, reverse=True)
    return re.compile("|".join(map(re.escape, words)) or "(?!)", re.IGNORECASE)


def _format_folder_and_age(cwd: str, moment: float) -> str:
    return f"{Path(cwd).name}  {format_age(moment)}".strip()
