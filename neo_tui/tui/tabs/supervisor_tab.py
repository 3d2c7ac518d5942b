"""The tab that shows a supervisor's conversation, active runs and state."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from textual.app import ComposeResult

from neo_tui.chat.events import ChatEvent, ChatStatus, Completion
from neo_tui.chat.runs import to_run_line
from neo_tui.chat.startup import StartupOptions
from neo_tui.config.format import format_local_time
from neo_tui.runs.store import Run
from neo_tui.supervisor.status import SupervisorStatus
from neo_tui.supervisor.store import DEFAULT_NAME, list_supervisors
from neo_tui.tui.blocks.base import TranscriptBlock
from neo_tui.tui.blocks.messages import NoticeBlock
from neo_tui.tui.bridge import WorkerLoop
from neo_tui.tui.render.line import BLANK, Line, clip, wrap
from neo_tui.tui.render.palette import Palette, style
from neo_tui.tui.screens.picker import Choice, pick
from neo_tui.tui.tabs.feed_tab import FeedTab
from neo_tui.tui.tabs.supervisor_feed import (
    COMMANDS,
    ActivityNotice,
    SupervisorFeed,
    SupervisorTabStatus,
)
from neo_tui.tui.widgets.panel import Panel
from neo_tui.tui.workbench import Workbench


class SupervisorRunsPanel(Panel):
    def __init__(self, palette: Palette) -> None:
        super().__init__(palette, self._lines)
        self.overview: SupervisorStatus | None = None

    async def on_block_view_clicked(self) -> None:
        await self.app.run_action("do('runs')")

    def _lines(self, width: int, palette: Palette) -> list[Line]:
        if (overview := self.overview) is None:
            return [clip([], width)]
        room, faint = max(2, self.app.size.height // 6), style(palette.faint)
        runs = sorted(overview.runs, key=lambda run: run.status != "waiting")
        shown = runs if len(runs) <= room else runs[: room - 1]
        column = max((len(run.agent) for run in shown), default=0)
        lines = [_render_run(run, column, width, palette) for run in shown]
        if more := len(runs) - len(shown):
            lines.append(clip([(f"  and {more} more", faint)], width))
        return [*lines, _render_state(overview, width, palette)]


def _render_run(run: Run, column: int, width: int, palette: Palette) -> Line:
    line, faint = to_run_line(run), style(palette.faint)
    colour = {"running": palette.accent, "waiting": palette.warning}.get(run.status, palette.faint)
    left = [
        (f"{line.glyph} ", style(colour)),
        (f"{run.id[:4]} {run.agent:<{column}}  ", faint),
        (run.title, style(palette.text)),
    ]
    state = {"queued": "queued", "waiting": "needs you"}.get(run.status)
    facts = [line.steps, f"{run.seconds // 60:.0f}m" if run.seconds >= 60 else "", run.cost]
    right = (state, style(colour)) if state else (" · ".join(filter(None, facts)), faint)
    return clip(left, width, [right])


def _render_state(overview: SupervisorStatus, width: int, palette: Palette) -> Line:
    it, coming, faint = overview.supervisor, overview.next_schedule, style(palette.faint)
    ahead = f" · next: {coming.name}, {format_local_time(coming.next_at or 0)}" if coming else ""
    glyph, colour, words, more = {
        "stopped": ("■", palette.faint, "Stopped", " · a message or /start starts it"),
        "stuck": ("!", palette.warning, "Stuck", " · a message makes it try again"),
    }.get(overview.state, ("●", palette.good, f"Watching {Path(it.folder).name}", ahead))
    left = [(f"{glyph} ", style(colour)), (words, style(palette.muted)), (more, faint)]
    is_tight = overview.allowance.spent_usd >= overview.allowance.cap_usd * 0.8
    return clip(left, width, [(overview.spending, style(palette.warning) if is_tight else faint)])


class SupervisorTab(FeedTab[SupervisorFeed]):
    def __init__(
        self, launch: StartupOptions, palette: Palette, worker_loop: WorkerLoop, name: str
    ) -> None:
        super().__init__(launch, palette, worker_loop, partial(SupervisorFeed, launch, name))
        self.supervisor, self.runs_panel = name, SupervisorRunsPanel(palette)
        self.composer.placeholder = "Give it a goal"
        self.transcript.add(_SupervisorWelcome())

    def compose(self) -> ComposeResult:
        *above, composer, footer = super().compose()
        yield from (*above, self.runs_panel, composer, footer)

    async def complete(self, token: str) -> list[Completion]:
        found = (Completion(f"/{name}", description) for name, description in COMMANDS.items())
        return [each for each in found if each.text.startswith(token.lower())]

    def interrupt(self) -> None:
        super().interrupt()
        self.run_task(self._bridge.call(lambda feed: feed.interrupt()))

    def handle_event(self, event: ChatEvent) -> None:
        if not isinstance(event, ActivityNotice):
            return super().handle_event(event)
        remark, before = NoticeBlock(event.text, event.warning), self.transcript.blocks[-1:]
        self.transcript.add(remark)
        remark.joins_previous = any(isinstance(each, NoticeBlock) for each in before)
        self.transcript.invalidate_block(remark)

    def set_status(self, status: ChatStatus) -> None:
        super().set_status(status)
        if isinstance(status, SupervisorTabStatus):
            self.runs_panel.overview = status.overview
            self.runs_panel.fit_to_content()


class _SupervisorWelcome(TranscriptBlock):
    def rows(self, width: int, palette: Palette) -> Sequence[Line]:
        muted, faint = style(palette.muted), style(palette.faint)
        title = [("Supervisor", style(palette.accent, bold=True))]
        title += [("  Give it a goal, and walk away.", muted)]
        about = (
            "It starts agents and pipelines, follows their results, and asks when a choice is"
            " yours. It goes on after you leave. Waiting costs nothing."
        )
        commands = [
            clip([(f"/{name:<11}", style(palette.text)), (description, faint)], width)
            for name, description in COMMANDS.items()
        ]
        return [
            clip(title, width),
            BLANK,
            *wrap([(about, muted)], min(width, 76)),
            BLANK,
            *commands,
        ]


async def open_supervisor(bench: Workbench, name: str | None) -> None:
    """Open a supervisor's tab. Without a name, use the only one or let the user pick."""
    if not (name := name or await _pick_supervisor(bench)):
        return
    for tab in bench.tabs:
        if isinstance(tab, SupervisorTab) and tab.supervisor == name:
            return bench.select_tab(tab)
    await bench.add(tab := SupervisorTab(bench.chat.launch, bench.palette, bench.worker_loop, name))
    await tab.opened
    tab.deliver()


async def _pick_supervisor(bench: Workbench) -> str | None:
    choices = await bench.chat.call(
        lambda chat: [
            Choice(each.name, each.name, "running" if each.is_running else "stopped")
            for each in list_supervisors(chat.runtime.db)
        ]
    )
    if len(choices) > 1:
        return await pick(bench, "Supervisors", choices)
    return choices[0].value if choices else DEFAULT_NAME
