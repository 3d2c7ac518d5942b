"""A row as terminal segments of an exact width, with selected and found text marked."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from rich.segment import Segment

from neo_tui.tui.render.line import TAB, Line, divide
from neo_tui.tui.render.palette import Palette, style


class Mark(NamedTuple):
    start: int
    end: int
    colour: str


def matches(lines: Sequence[Line], pattern: re.Pattern[str], colour: str) -> list[list[Mark]]:
    """The marks of each row. A match may run over a soft wrap."""
    whole = "".join(line.joint + line.text for line in lines)
    found = [match.span() for match in pattern.finditer(whole) if match[0]]
    marks = []
    right = 0
    for line in lines:
        left = right + len(line.joint)
        right = left + len(line.text)
        marks.append(
            [
                Mark(max(start, left) - left, min(end, right) - left, colour)
                for start, end in found
                if start < right and end > left
            ]
        )
    return marks


def paint(line: Line, marks: Sequence[Mark], width: int, palette: Palette) -> list[Segment]:
    spans = line.spans
    for start, end, colour in marks:
        before, inside, after = divide(spans, [start, end, len(line.text)])
        marked = style(palette.text, colour)
        spans = (*before, *((text, look + marked) for text, look in inside), *after)
    ground = style(palette.text, palette.background)
    segments = [
        Segment(text.replace("\t", TAB), ground + look) for text, look in line.margin + spans
    ]
    rest = style(palette.text, line.fill or palette.background)
    return Segment.adjust_line_length(segments, width, rest)
