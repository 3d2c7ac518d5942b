"""A tool call: one line when it succeeds, and open when it fails or changes a file."""

import time
from collections.abc import Sequence
from pathlib import Path

from neo_tui.agent.messages import ToolCall, ToolResult
from neo_tui.config.wording import duration, one_line
from neo_tui.session.titles import subject_of, verb_of
from neo_tui.tui.blocks.item import Item, output_rows
from neo_tui.tui.render.code import code_lines
from neo_tui.tui.render.diff import diff_lines
from neo_tui.tui.render.line import Line, cells, clip, indent
from neo_tui.tui.render.palette import Palette, style
from neo_tui.tui.render.stack import Stack

VERB_COLUMN = 9
DIFF_ROWS, FAILURE_ROWS = 24, 8


class ToolRow(Item):
    def __init__(self, call: ToolCall, cwd: Path) -> None:
        self.call, self.cwd = call, cwd
        self.result: ToolResult | None = None
        self.started: float | None = None
        self.progress = ""

    def rows(self, width: int, palette: Palette) -> Sequence[Line]:
        return [self._heading(width, palette), *self._body(width, palette)]

    def _heading(self, width: int, palette: Palette) -> Line:
        if self.result:
            glyph, colour = ("✗", palette.bad) if self.result.failed else ("✓", palette.good)
            outcome = one_line(self.result.summary, width // 2)
        elif self.started is None:
            glyph, colour, outcome = "○", palette.faint, ""
        else:
            seconds = int(time.monotonic() - self.started)
            glyph, colour, outcome = "◐", palette.accent, duration(seconds) if seconds else ""
        verb, subject = (
            f"{verb_of(self.call.name)} ".ljust(VERB_COLUMN),
            subject_of(self.call, self.cwd),
        )
        head = [
            (f"{glyph} ", style(colour)),
            (verb, style(palette.text)),
            (subject, style(palette.muted)),
        ]
        tail = f"  {outcome}" if subject and outcome else outcome
        fitted = clip(head, width - cells(tail)).spans
        return clip([*fitted, (tail, style(palette.faint))], width)

    def _body(self, width: int, palette: Palette) -> list[Line]:
        result, margin, rows = self.result, [("  ", style())], []
        if self.unfolded and isinstance(command := self.call.arguments.get("command"), str):
            rows += indent(code_lines(command, "bash", width - 2, palette), margin)
        if result is None:
            doing = clip([(f"  └ {self.progress}", style(palette.faint))], width)
            return [*rows, doing] if self.progress else rows
        if result.diff:
            name = str(self.call.arguments.get("path", ""))
            diff = Stack(diff_lines(result.diff, name, width - 2, palette), margin=margin)
            return rows + self.folded(diff, DIFF_ROWS, palette)
        if self.unfolded or (result.failed and result.summary != "interrupted"):
            output = output_rows(result.text, width, palette)
            return rows + self.folded(output, FAILURE_ROWS, palette, tail=True)
        return rows
