"""A tool call: one line when it succeeds, and open when it fails or changes a file."""

import time
from collections.abc import Sequence
from pathlib import Path

from neo_tui.agent.messages import ToolCall, ToolResult
from neo_tui.config.format import format_duration, one_line
from neo_tui.session.call_display import format_call_subject, format_tool_name
from neo_tui.tui.blocks.base import TranscriptBlock, render_output
from neo_tui.tui.render.code import render_code
from neo_tui.tui.render.diff import render_diff
from neo_tui.tui.render.line import Line, StackedRows, cell_width, clip, indent
from neo_tui.tui.render.palette import Palette, style

VERB_COLUMN = 9
DIFF_ROWS, FAILURE_ROWS = 24, 8


class ToolCallBlock(TranscriptBlock):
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
            glyph, colour, outcome = (
                "◐",
                palette.accent,
                format_duration(seconds) if seconds else "",
            )
        verb, subject = (
            f"{format_tool_name(self.call.name)} ".ljust(VERB_COLUMN),
            format_call_subject(self.call, self.cwd),
        )
        head = [
            (f"{glyph} ", style(colour)),
            (verb, style(palette.text)),
            (subject, style(palette.muted)),
        ]
        tail = f"  {outcome}" if subject and outcome else outcome
        fitted = clip(head, width - cell_width(tail)).spans
        return clip([*fitted, (tail, style(palette.faint))], width)

    def _body(self, width: int, palette: Palette) -> list[Line]:
        result, margin, rows = self.result, [("  ", style())], []
        if self.unfolded and isinstance(command := self.call.arguments.get("command"), str):
            rows += indent(render_code(command, "bash", width - 2, palette), margin)
        if result is None:
            doing = clip([(f"  └ {self.progress}", style(palette.faint))], width)
            return [*rows, doing] if self.progress else rows
        if result.diff:
            name = str(self.call.arguments.get("path", ""))
            diff = StackedRows(render_diff(result.diff, name, width - 2, palette), margin=margin)
            return rows + self.folded(diff, DIFF_ROWS, palette)
        if self.unfolded or (result.failed and result.summary != "interrupted"):
            output = render_output(result.text, width, palette)
            return rows + self.folded(output, FAILURE_ROWS, palette, tail=True)
        return rows
