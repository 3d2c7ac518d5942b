"""A row as terminal segments of an exact width, with selected and found text marked."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from rich.segment import Segment
from rich.style import Style

from neo_tui.tui.render.line import TAB, Line, Span, plain_text, split_spans
from neo_tui.tui.render.palette import Palette, style


class Highlight(NamedTuple):
    start: int
    end: int
    look: Style


def match_style(palette: Palette) -> Style:
    """Return a match's style. The underline tells it from a selection when colour is off."""
    return style(palette.text, palette.match, underline=True)


def apply_highlights(spans: Sequence[Span], marks: Iterable[Highlight]) -> Sequence[Span]:
    for start, end, added in marks:
        before, inside, after = split_spans(spans, [start, end, len(plain_text(spans))])
        spans = (*before, *((text, look + added) for text, look in inside), *after)
    return spans


def find_match_highlights(
    lines: Sequence[Line], pattern: re.Pattern[str], palette: Palette
) -> list[list[Highlight]]:
    """Return each row's highlights for a pattern. A match may cross a soft wrap."""
    whole = "".join(line.joint + line.text for line in lines)
    found = [match.span() for match in pattern.finditer(whole) if match[0]]
    marks = []
    right = 0
    for line in lines:
        left = right + len(line.joint)
        right = left + len(line.text)
        marks.append(
            [
                Highlight(max(start, left) - left, min(end, right) - left, match_style(palette))
                for start, end in found
                if start < right and end > left
            ]
        )
    return marks


def paint_line(
    line: Line, marks: Sequence[Highlight], width: int, palette: Palette
) -> list[Segment]:
    spans = (*line.margin, *apply_highlights(line.spans, marks))
    ground = style(palette.text, palette.background)
    segments = [Segment(text.replace("\t", TAB), ground + look) for text, look in spans]
    rest = style(palette.text, line.fill or palette.background)
    return Segment.adjust_line_length(segments, width, rest)
