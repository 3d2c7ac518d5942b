"""What all blocks of the transcript share: a gap above them, and folding."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

from neo_tui.config.format import pluralize
from neo_tui.session.errors import format_error
from neo_tui.tui.render.line import BLANK, Line, Span, StackedRows, clip, wrap
from neo_tui.tui.render.palette import Palette, style


class TranscriptBlock(ABC):
    joins_previous = False  # Consecutive tool calls have no gap between them.
    unfolded = False

    def lines(self, width: int, palette: Palette) -> Sequence[Line]:
        try:
            rows = self.rows(width, palette)
        except Exception as error:  # Or a saved message could crash neo whenever it is opened.
            rows = wrap([(format_error(error), style(palette.bad))], width)
        return rows if self.joins_previous or not rows else StackedRows([BLANK], rows)

    @abstractmethod
    def rows(self, width: int, palette: Palette) -> Sequence[Line]: ...

    def folded(
        self, rows: Sequence[Line], most: int, palette: Palette, tail: bool = False
    ) -> list[Line]:
        if self.unfolded or len(rows) <= most + 1:
            return list(rows)
        words = f"… {pluralize(len(rows) - most, 'more line')} · click or ctrl+o"
        notice = Line(margin=rows[0].margin[:1] + clip([(words, style(palette.faint))], 60).spans)
        return [notice, *rows[-most:]] if tail else [*rows[:most], notice]


def wrap_hanging(
    glyph: Span, spans: Sequence[Span], width: int, fill: str | None = None
) -> list[Line]:
    """Wrap text beside a glyph."""
    return wrap(spans, width, [glyph], [(" " * len(glyph[0]), glyph[1])], fill)


def render_output(text: str, width: int, palette: Palette) -> list[Line]:
    bar = [("  │ ", style(palette.border))]
    return wrap([(text.rstrip(), style(palette.muted))], width, bar, bar) if text.strip() else []
