"""The actions on background work: the board of runs, steering a run, and opening a supervisor."""

from collections.abc import Awaitable, Callable
from functools import partial
from pathlib import Path
from typing import Literal, TypeVarTuple

from neo_tui.chat.pickers import filter_by_words
from neo_tui.chat.review.subjects import run_subject
from neo_tui.chat.runs import format_run_state, to_run_line
from neo_tui.runs import control
from neo_tui.runs.store import ENDED, LIVE, Run
from neo_tui.store.database import Database, run_in_db_thread
from neo_tui.store.full_text import fold
from neo_tui.tui.screens.dialog import choose, confirm
from neo_tui.tui.screens.picker import Choice, PickerSource, Preview, pick, pick_from
from neo_tui.tui.tabs.chat_tab import ChatTab
from neo_tui.tui.tabs.feed_tab import RunTab
from neo_tui.tui.tabs.tab import Tab
from neo_tui.tui.workbench import Workbench

Args = TypeVarTuple("Args")
PREVIEW_ENTRIES = 12  # entries at the end of a session, and on each side of a hit
HERE, EVERYWHERE = "this repository", "all repositories"
_MERGE_METHODS: dict[Literal["commits", "squash", "apply"], str] = {
    "commits": "Merge its commits into this branch",
    "squash": "Squash them into one commit",
    "apply": "Apply its changes, and commit nothing",
}


async def show_runs_board(workbench: Workbench) -> None:
    tab = workbench.chat

    async def runs(typed: str, everywhere: bool) -> list[Choice[str]]:
        choices = await tab.call(lambda chat: [*map(_run_choice, chat.runs.recent(everywhere))])
        folded = [(fold(f"{each.title} {each.note} {each.detail}"), each) for each in choices]
        return filter_by_words(folded, typed)

    async def preview(id: str) -> Preview:
        run = await tab.call(lambda chat: chat.runs.find(id))
        return await preview_session(tab, run.session_id or "", Path(run.cwd))

    empty = "No runs. Start one with /run developer TEXT."
    source = PickerSource("Runs", runs, preview, (HERE, EVERYWHERE), empty, live=True)
    if id := await pick_from(workbench.app, source):
        await pick_run_action(workbench, id)


async def preview_session(tab: ChatTab, id: str, cwd: Path) -> Preview:
    return Preview(await tab.call(lambda chat: chat.saved.read(id, last=PREVIEW_ENTRIES)), cwd)


async def pick_run_action(workbench: Workbench, id: str) -> None:
    run = await workbench.chat.call(lambda chat: chat.runs.find(id))

    async def steer(act: Callable[[Database, str], object], verb: str, done: str) -> None:
        if await confirm(workbench.app, f"{verb} run {id}?", run.title):
            await workbench.worker_loop.run(run_in_db_thread, lambda db: act(db, id))
            workbench.tab.status_line.hint(f"{done} run {id}")

    choices: list[Choice[Callable[[], Awaitable[object]]]] = []

    def offer(title: str, act: Callable[[*Args], Awaitable[object]], *args: *Args) -> None:
        choices.append(Choice(lambda: act(*args), title))

    what = "progress" if run.is_pipeline else "transcript"
    why = "" if run.status in ENDED else ", to nudge it"
    offer(f"Open its {what}{why}", open_run_tab, workbench, id)
    if run.is_pipeline:
        offer("Open a step", _pick_step, workbench, id)
    if run.agent == "review-pr" and run.status == "completed":
        offer("Open its draft comments", workbench.panes.open_draft, id)
    if run.branch:
        offer("View its diff", _view_run_diff, workbench, id)
    if run.branch and run.status not in LIVE:
        offer("Merge it", ask_and_merge, workbench, id)
    if run.status in LIVE:
        offer("Pause it", steer, control.pause, "Pause", "Paused")
    if run.status in control.RESUMABLE:
        offer("Resume it", steer, control.resume, "Resume", "Resumed")
    if run.status not in ENDED:
        offer("Cancel it", steer, control.cancel, "Cancel", "Cancelled")
    if chosen := await pick(workbench.app, f"Run {id} · {run.state} · {run.title}", choices):
        await chosen()


async def open_run_tab(workbench: Workbench, id: str) -> None:
    for tab in workbench.tabs:
        if isinstance(tab, RunTab) and tab.run_id == id:
            return workbench.select_tab(tab)
    startup = workbench.chat.startup
    await _add_feed_tab(workbench, RunTab(startup, workbench.palette, workbench.worker_loop, id))


async def open_supervisor(workbench: Workbench, name: str | None) -> None:
    """Open a supervisor's tab. Without a name, use the only one or let the user pick."""
    from neo_tui.tui.tabs.supervisor_tab import SupervisorTab, pick_supervisor  # Slow to import.

    if not (name := name or await pick_supervisor(workbench.app, workbench.worker_loop)):
        return
    for tab in workbench.tabs:
        if isinstance(tab, SupervisorTab) and tab.supervisor == name:
            return workbench.select_tab(tab)
    tab = SupervisorTab(workbench.chat.startup, workbench.palette, workbench.worker_loop, name)
    await _add_feed_tab(workbench, tab)


async def ask_and_merge(workbench: Workbench, id: str) -> None:
    run = await workbench.chat.call(lambda chat: chat.runs.find(id))
    question = f"Merge run {id}?" + (run.verification and f" It is {run.verification}.")
    if chosen := await choose(workbench.app, question, ["Not now", *_MERGE_METHODS.values()]):
        way = list(_MERGE_METHODS)[chosen - 1]
        summary = await workbench.chat.call(lambda chat: chat.runs.merge(id, way))
        workbench.panes.close_viewer()
        workbench.tab.status_line.hint(summary)


async def _add_feed_tab(workbench: Workbench, tab: Tab) -> None:
    await workbench.add(tab)
    await tab.bridge.opened
    tab.bridge.deliver()


def _run_choice(run: Run) -> Choice[str]:
    note = "  ".join(filter(None, [run.agent, run.id, run.node and f"on {run.node}"]))
    return Choice(run.id, f"{to_run_line(run).glyph} {run.title}", note, format_run_state(run))


async def _pick_step(workbench: Workbench, id: str) -> None:
    steps = await workbench.chat.call(lambda chat: chat.runs.list_steps(id))
    if step := await pick(workbench.app, f"Steps of {id}", [_run_choice(run) for run in steps]):
        await pick_run_action(workbench, step)


async def _view_run_diff(workbench: Workbench, id: str) -> None:
    await workbench.panes.view(partial(run_subject, id), run_id=id)
