"""Above the status line: completions while there are any, else the checklist and what waits."""

from collections.abc import Callable

from neo_tui.chat.events import Completion, Status
from neo_tui.config.wording import one_line
from neo_tui.tui.panel import Panel, window
from neo_tui.tui.render.line import BLANK, Line, clip
from neo_tui.tui.render.palette import Palette, style
from neo_tui.workflow.checklist import Step

MOST_COMPLETIONS = 8
MOST_WAITING = 3
ROWS_FOR_THE_REST = 8  # of the screen, so that the composer stays on a short one


class Tray(Panel):
    DEFAULT_CSS = "Tray { height: 0; }"

    def __init__(self, palette: Palette, accept: Callable[[str], None]) -> None:
        super().__init__(palette, self._lines)
        self._accept = accept
        self.status = Status()
        self.completions: list[Completion] = []
        self.chosen = 0

    def offer(self, completions: list[Completion]) -> None:
        if completions != self.completions:
            self.completions, self.chosen = completions, 0
            self.fit()

    def move(self, by: int) -> None:
        self.chosen = (self.chosen + by) % len(self.completions)
        self.fit()

    def on_block_view_clicked(self, event: Panel.Clicked) -> None:
        shown = window(len(self.completions), self.chosen, min(self._room, MOST_COMPLETIONS))
        if 0 < event.row <= len(shown):
            self._accept(self.completions[shown[event.row - 1]].text)
            self.offer([])

    @property
    def _room(self) -> int:
        return max(1, self.app.size.height - ROWS_FOR_THE_REST)

    def _lines(self, width: int, palette: Palette) -> list[Line]:
        if self.completions:
            return [BLANK, *self._completions(width, palette)]
        lines = self._checklist(width, palette) + self._waiting(width, palette)
        return [BLANK, *lines[-self._room :]] if lines else []

    def _completions(self, width: int, palette: Palette) -> list[Line]:
        shown = window(len(self.completions), self.chosen, min(self._room, MOST_COMPLETIONS))
        column = max(len(each.text) for each in self.completions) + 2
        lines = []
        for number in shown:
            each, chosen = self.completions[number], number == self.chosen
            name = each.text.ljust(column) if each.description else each.text
            spans = [
                ("› " if chosen else "  ", style(palette.accent)),
                (name, style(palette.accent if chosen else palette.text, bold=chosen)),
                (each.description, style(palette.muted if chosen else palette.faint)),
            ]
            more = len(self.completions) - shown.stop if number == shown.stop - 1 else 0
            lines.append(clip(spans, width, [(f"{more} more", style(palette.faint))] * bool(more)))
        return lines

    def _checklist(self, width: int, palette: Palette) -> list[Line]:
        checklist = self.status.checklist
        if not checklist.is_open:
            return []
        size = max(3, self.app.size.height // 6)
        shown = window(len(checklist.steps), checklist.current, size)
        return [step_line(checklist.steps[number], width, palette) for number in shown]

    def _waiting(self, width: int, palette: Palette) -> list[Line]:
        waiting, faint = self.status.waiting, style(palette.faint)
        lines = [
            clip(
                [("↳ ", faint), (one_line(typed, 300), style(palette.muted))],
                width,
                [("queued", faint)],
            )
            for typed in waiting[:MOST_WAITING]
        ]
        more = len(waiting) - MOST_WAITING
        return lines + [clip([(f"  and {more} more", faint)], width)] * (more > 0)


def step_line(step: Step, width: int, palette: Palette) -> Line:
    glyph, mark, words = {
        "pending": ("○", palette.faint, palette.muted),
        "running": ("●", palette.accent, palette.text),
        "done": ("✓", palette.good, palette.faint),
        "failed": ("✗", palette.bad, palette.text),
        "skipped": ("–", palette.faint, palette.faint),
    }[step.status]
    return clip([(f"{glyph} ", style(mark)), (step.text, style(words))], width)
