"""The board of background runs, and what can be done to one."""

from collections.abc import Awaitable, Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from neo_tui.chat.background import line_of, state_of
from neo_tui.chat.choices import matching
from neo_tui.chat.review.run_subject import run_subject
from neo_tui.runs import control
from neo_tui.runs.records import ENDED, LIVE, Run, find_run, list_runs, steps_of
from neo_tui.session.log import read_entries
from neo_tui.store.database import Database
from neo_tui.store.threads import off_loop
from neo_tui.store.words import fold
from neo_tui.tui.dialog import choose, confirm
from neo_tui.tui.picker import Choice, Preview, Source, pick, pick_from
from neo_tui.tui.run_tab import RunTab
from neo_tui.tui.workbench import Workbench

if TYPE_CHECKING:
    from neo_tui.chat.chat import Chat

MOST_RUNS = 200
_MERGES: dict[Literal["commits", "squash", "apply"], str] = {
    "commits": "Merge its commits into this branch",
    "squash": "Squash them into one commit",
    "apply": "Apply its changes, and commit nothing",
}


async def show_board(bench: Workbench) -> None:
    def rows(chat: "Chat", typed: str, everywhere: bool) -> list[Choice[str]]:
        runs = list_runs(chat.wiring.db, None if everywhere else chat.place, last=MOST_RUNS)
        choices = [_choice(run) for run in runs]
        return matching([(fold(f"{c.title} {c.note} {c.detail}"), c) for c in choices], typed)

    def tail(chat: "Chat", id: str) -> Preview:
        run = find_run(chat.wiring.db, id)
        return Preview(read_entries(chat.wiring.db, run.session_id or "", last=12), Path(run.cwd))

    source = Source[str](
        "Runs",
        lambda typed, everywhere: bench.chat.call(lambda chat: rows(chat, typed, everywhere)),
        lambda id: bench.chat.call(lambda chat: tail(chat, id)),
        ("this repository", "all repositories"),
        "No runs. Start one with /run developer TEXT.",
        live=True,
    )
    if id := await pick_from(bench, source):
        await act_on(bench, id)


async def act_on(bench: Workbench, id: str) -> None:
    run = await bench.chat.call(lambda chat: find_run(chat.wiring.db, id))
    has_draft = run.agent == "review-pr" and run.status == "completed"

    async def steer(act: Callable[[Database, str], object], verb: str, done: str) -> None:
        if await confirm(bench, f"{verb} run {id}?", run.title):
            await bench.backstage.run(lambda: off_loop(lambda db: act(db, id)))
            bench.tab.status_line.hint(f"{done} run {id}")

    verbs: list[tuple[object, str, Callable[[], Awaitable[object]]]] = [
        (
            True,
            f"Open its {'progress' if run.is_pipeline else 'transcript'}"
            + ", to nudge it" * (run.status not in ENDED),
            partial(open_tab, bench, id),
        ),
        (run.is_pipeline, "Open a step", partial(_pick_step, bench, id)),
        (has_draft, "Open its draft comments", partial(bench.panes.open_draft, id)),
        (run.branch, "View its diff", partial(_diff, bench, run)),
        (run.branch and run.status not in LIVE, "Merge it", partial(merge, bench, id)),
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


async def open_tab(bench: Workbench, id: str) -> None:
    if tab := next((t for t in bench.tabs if isinstance(t, RunTab) and t.run_id == id), None):
        bench.choose(tab)
    else:
        await bench.add(tab := RunTab(bench.chat.launch, bench.palette, bench.backstage, id))
        await tab.opened
        tab.deliver()


async def merge(bench: Workbench, id: str) -> None:
    if chosen := await choose(bench, f"Merge run {id}?", ["Not now", *_MERGES.values()]):
        way = list(_MERGES)[chosen - 1]
        summary = await bench.chat.call(lambda chat: chat.background.merge(id, way))
        bench.panes.close_viewer()
        bench.tab.status_line.hint(summary)


def _choice(run: Run) -> Choice[str]:
    note = "  ".join(filter(None, [run.agent, run.id, run.node and f"on {run.node}"]))
    return Choice(run.id, f"{line_of(run).glyph} {run.title}", note, state_of(run))


async def _pick_step(bench: Workbench, id: str) -> None:
    steps = await bench.chat.call(lambda chat: steps_of(chat.wiring.db, id))
    if step := await pick(bench, f"Steps of {id}", [_choice(run) for run in steps]):
        await act_on(bench, step)


async def _diff(bench: Workbench, run: Run) -> None:
    await bench.panes.view(partial(run_subject, run.id), run_id=run.id)
