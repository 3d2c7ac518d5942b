"""The board of background runs, and what can be done to one."""

from collections.abc import Awaitable, Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from neo_tui.chat.pickers import filter_by_words
from neo_tui.chat.review.subjects import run_subject
from neo_tui.chat.runs import format_run_state, to_run_line
from neo_tui.runs import control
from neo_tui.runs.store import ENDED, LIVE, Run, find_run, list_runs, list_step_runs
from neo_tui.session.store import read_entries
from neo_tui.store.database import Database, run_in_db_thread
from neo_tui.store.full_text import fold
from neo_tui.tui.screens.dialog import choose, confirm
from neo_tui.tui.screens.picker import Choice, PickerSource, Preview, pick, pick_from
from neo_tui.tui.tabs.feed_tab import RunTab
from neo_tui.tui.workbench import Workbench

if TYPE_CHECKING:
    from neo_tui.chat.chat import Chat

MAX_RUNS = 200
_MERGE_METHODS: dict[Literal["commits", "squash", "apply"], str] = {
    "commits": "Merge its commits into this branch",
    "squash": "Squash them into one commit",
    "apply": "Apply its changes, and commit nothing",
}


async def show_runs_board(bench: Workbench) -> None:
    def rows(chat: "Chat", typed: str, everywhere: bool) -> list[Choice[str]]:
        runs = list_runs(chat.runtime.db, None if everywhere else chat.project, last=MAX_RUNS)
        choices = [_run_choice(run) for run in runs]
        return filter_by_words(
            [(fold(f"{c.title} {c.note} {c.detail}"), c) for c in choices], typed
        )

    def tail(chat: "Chat", id: str) -> Preview:
        run = find_run(chat.runtime.db, id)
        return Preview(read_entries(chat.runtime.db, run.session_id or "", last=12), Path(run.cwd))

    source = PickerSource[str](
        "Runs",
        lambda typed, everywhere: bench.chat.call(lambda chat: rows(chat, typed, everywhere)),
        lambda id: bench.chat.call(lambda chat: tail(chat, id)),
        ("this repository", "all repositories"),
        "No runs. Start one with /run developer TEXT.",
        live=True,
    )
    if id := await pick_from(bench, source):
        await pick_run_action(bench, id)


async def pick_run_action(bench: Workbench, id: str) -> None:
    run = await bench.chat.call(lambda chat: find_run(chat.runtime.db, id))
    has_draft = run.agent == "review-pr" and run.status == "completed"

    async def steer(act: Callable[[Database, str], object], verb: str, done: str) -> None:
        if await confirm(bench, f"{verb} run {id}?", run.title):
            await bench.worker_loop.run(lambda: run_in_db_thread(lambda db: act(db, id)))
            bench.tab.status_line.hint(f"{done} run {id}")

    verbs: list[tuple[object, str, Callable[[], Awaitable[object]]]] = [
        (
            True,
            f"Open its {'progress' if run.is_pipeline else 'transcript'}"
            + (", to nudge it" if run.status not in ENDED else ""),
            partial(open_run_tab, bench, id),
        ),
        (run.is_pipeline, "Open a step", partial(_pick_step, bench, id)),
        (has_draft, "Open its draft comments", partial(bench.panes.open_draft, id)),
        (run.branch, "View its diff", partial(_view_run_diff, bench, run)),
        (run.branch and run.status not in LIVE, "Merge it", partial(ask_and_merge, bench, id)),
        (run.status in LIVE, "Pause it", partial(steer, control.pause, "Pause", "Paused")),
        (
            run.status in control.RESUMABLE,
            "Resume it",
            partial(steer, control.resume, "Resume", "Resumed"),
        ),
        (
            run.status not in ENDED,
            "Cancel it",
            partial(steer, control.cancel, "Cancel", "Cancelled"),
        ),
    ]
    choices = [Choice(verb, title) for offered, title, verb in verbs if offered]
    if chosen := await pick(bench, f"Run {id} · {run.status} · {run.title}", choices):
        await chosen()


async def open_run_tab(bench: Workbench, id: str) -> None:
    if tab := next((t for t in bench.tabs if isinstance(t, RunTab) and t.run_id == id), None):
        bench.select_tab(tab)
    else:
        await bench.add(tab := RunTab(bench.chat.launch, bench.palette, bench.worker_loop, id))
        await tab.opened
        tab.deliver()


async def ask_and_merge(bench: Workbench, id: str) -> None:
    if chosen := await choose(bench, f"Merge run {id}?", ["Not now", *_MERGE_METHODS.values()]):
        way = list(_MERGE_METHODS)[chosen - 1]
        summary = await bench.chat.call(lambda chat: chat.background.merge(id, way))
        bench.panes.close_viewer()
        bench.tab.status_line.hint(summary)


def _run_choice(run: Run) -> Choice[str]:
    note = "  ".join(filter(None, [run.agent, run.id, run.node and f"on {run.node}"]))
    return Choice(run.id, f"{to_run_line(run).glyph} {run.title}", note, format_run_state(run))


async def _pick_step(bench: Workbench, id: str) -> None:
    steps = await bench.chat.call(lambda chat: list_step_runs(chat.runtime.db, id))
    if step := await pick(bench, f"Steps of {id}", [_run_choice(run) for run in steps]):
        await pick_run_action(bench, step)


async def _view_run_diff(bench: Workbench, run: Run) -> None:
    await bench.panes.view(partial(run_subject, run.id), run_id=run.id)
