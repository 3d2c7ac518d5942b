"""Above the composer: a supervisor's runs under way, and one line on how it stands."""

from pathlib import Path

from neo_tui.chat.background import line_of
from neo_tui.config.wording import moment_of
from neo_tui.runs.records import Run
from neo_tui.supervisor.overview import Overview
from neo_tui.tui.panel import Panel
from neo_tui.tui.render.line import Line, clip
from neo_tui.tui.render.palette import Palette, style


class Roster(Panel):
    def __init__(self, palette: Palette) -> None:
        super().__init__(palette, self._lines)
        self.overview: Overview | None = None

    async def on_block_view_clicked(self) -> None:
        await self.app.run_action("do('runs')")

    def _lines(self, width: int, palette: Palette) -> list[Line]:
        if (overview := self.overview) is None:
            return [clip([], width)]
        room, faint = max(2, self.app.size.height // 6), style(palette.faint)
        runs = sorted(overview.runs, key=lambda run: run.status != "waiting")
        shown = runs if len(runs) <= room else runs[: room - 1]
        column = max((len(run.agent) for run in shown), default=0)
        lines = [_run_line(run, column, width, palette) for run in shown]
        if more := len(runs) - len(shown):
            lines.append(clip([(f"  and {more} more", faint)], width))
        return [*lines, _state_line(overview, width, palette)]


def _run_line(run: Run, column: int, width: int, palette: Palette) -> Line:
    line, faint = line_of(run), style(palette.faint)
    colour = {"running": palette.accent, "waiting": palette.warning}.get(run.status, palette.faint)
    left = [
        (f"{line.glyph} ", style(colour)),
        (f"{run.id[:4]} {run.agent:<{column}}  ", faint),
        (run.title, style(palette.text)),
    ]
    state = {"queued": "queued", "waiting": "needs you"}.get(run.status)
    facts = [line.steps, f"{run.seconds // 60:.0f}m" * (run.seconds >= 60), run.cost]
    right = (state, style(colour)) if state else (" · ".join(filter(None, facts)), faint)
    return clip(left, width, [right])


def _state_line(overview: Overview, width: int, palette: Palette) -> Line:
    it, coming, faint = overview.supervisor, overview.next_schedule, style(palette.faint)
    ahead = f" · next: {coming.name}, {moment_of(coming.next_at or 0)}" if coming else ""
    glyph, colour, words, more = {
        "stopped": ("■", palette.faint, "Stopped", " · a message or /start starts it"),
        "stuck": ("!", palette.warning, "Stuck", " · a message makes it try again"),
    }.get(overview.state, ("●", palette.good, f"Watching {Path(it.folder).name}", ahead))
    left = [(f"{glyph} ", style(colour)), (words, style(palette.muted)), (more, faint)]
    is_tight = overview.allowance.spent_usd >= overview.allowance.cap_usd * 0.8
    return clip(left, width, [(overview.spending, style(palette.warning) if is_tight else faint)])
