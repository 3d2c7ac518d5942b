"""A selection held in the content's own coordinates, and the text that it copies."""

import re
from collections.abc import Iterable
from itertools import takewhile
from typing import NamedTuple

from neo_tui.tui.render.line import cells, fitting, plain
from neo_tui.tui.render.viewport import Place, Row

# A path or an address counts as one word; the punctuation after it does not.
_WORD = re.compile(r"[\w~./@$-]*\w(?:[./:@?=&#%+-]+\w+)*|\S")


class Point(NamedTuple):
    """The characters under one cell. In the margin, both offsets are -1."""

    place: Place
    start: int
    end: int


class Selection(NamedTuple):
    first: Point
    last: Point

    @classmethod
    def between(cls, one: Point, other: Point) -> "Selection":
        return cls(min(one, other), max(one, other))

    def range_in(self, row: Row) -> tuple[int, int]:
        """The offsets of the selected characters of a row."""
        if not self.first.place <= row.place <= self.last.place:
            return 0, 0
        length = len(row.line.text)
        start = self.first.start if row.place == self.first.place else 0
        end = self.last.end if row.place == self.last.place else length
        return min(max(start, 0), length), min(max(end, 0), length)

    def text(self, rows: Iterable[Row]) -> str:
        """What is selected, given the rows from the first selected one on."""
        parts: list[str] = []
        for row in takewhile(lambda row: row.place <= self.last.place, rows):
            line = row.line
            start, end = self.range_in(row)
            lead = line.lead if row.place != self.first.place or self.first.start < 0 else ""
            if piece := (line.joint if parts else "") + lead + line.text[start:end]:
                parts.append(piece)
        return "".join(parts)


def point_at(row: Row, x: int) -> Point:
    text = row.line.text
    column = x - cells(plain(row.line.margin))
    if column < 0:
        return Point(row.place, -1, -1)
    start = fitting(text, column)
    # The character here may be wide, or a tab.
    ends = (fitting(text, size, start) for size in (1, 2, 4))
    return Point(row.place, start, next((end for end in ends if end > start), start))


def word_at(row: Row, x: int) -> Selection | None:
    offset = point_at(row, x).start
    for word in _WORD.finditer(row.line.text):
        if word.start() <= offset < word.end():
            point = Point(row.place, *word.span())
            return Selection(point, point)
    return None
