"""One row of the screen, and how styled text is wrapped and clipped into rows."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from rich.cells import cell_len, split_graphemes
from rich.style import Style

from neo_tui.config.printable import printable
from neo_tui.tui.render.palette import style

Span = tuple[str, Style]

TAB = "    "


class Line(NamedTuple):
    spans: tuple[Span, ...] = ()
    """The text, with tabs as in the source."""
    margin: tuple[Span, ...] = ()
    """Drawn before the text, and never copied."""
    joint: str = "\n"
    """What parts this row from the one above in the source: spaces or nothing at a soft wrap."""
    fill: str | None = None
    """The background colour of the rest of the row."""
    lead: str = ""
    """Copied in place of the margin, where that means something: a list's bullet."""

    @property
    def text(self) -> str:
        return plain(self.spans)

    @property
    def shown(self) -> str:
        return plain(self.margin + self.spans).replace("\t", TAB)


BLANK = Line()

_NOT_SPACE = re.compile("[^ ]")


def plain(spans: Iterable[Span]) -> str:
    return "".join([text for text, _ in spans])


def cells(text: str) -> int:
    """How wide printable text is on screen."""
    text = text.replace("\t", TAB)
    return len(text) if text.isascii() else cell_len(text)


def fitting(text: str, room: int, start: int = 0) -> int:
    """Where the longest run from `start` that fits in `room` cells ends."""
    end = min(start + max(room, 0), len(text))
    if text[end : end + 1].isascii() and cells(text[start:end]) == end - start:
        return end
    end = start
    # Joined emoji take the most characters for their cells, and never as many as this.
    for left, right, size in split_graphemes(text[start : start + room * 6])[0]:
        room -= size + len(TAB) * text.count("\t", start + left, start + right)
        if room < 0:
            break
        end = start + right
    return end


def _breaks(text: str, room: int, later_room: int) -> Iterator[tuple[int, int]]:
    """Where each row of one wrapped line starts and ends. Between rows there are only spaces."""
    start = 0
    while (end := max(fitting(text, room, start), start + 1)) < len(text):
        word = text.rfind(" ", start, end + 1) + 1
        before = text[start:word].rstrip(" ")
        # A word too long for any row is cut where it stands, which also serves Chinese.
        whole = len(text[word : word + later_room + 1].partition(" ")[0])
        if before.strip() and (word > end or cells(text[word : word + whole]) <= later_room):
            end = start + len(before)
        yield start, end
        resumed = _NOT_SPACE.search(text, end)
        start, room = resumed.start() if resumed else len(text), later_room
    yield start, len(text)


def height(lines: Sequence[str], room: int) -> int:
    """How many rows `wrap` would make of these printable lines."""
    return sum(1 if cells(line) <= room else len([*_breaks(line, room, room)]) for line in lines)


def divide(spans: Iterable[Span], ends: Iterable[int]) -> Iterator[tuple[Span, ...]]:
    """The spans up to each of some rising character offsets."""
    remaining = iter(spans)
    text, look, used, position = "", style(), 0, 0
    for end in ends:
        piece = []
        while position < end:
            if used == len(text):
                (text, look), used = next(remaining), 0
            elif part := text[used : used + end - position]:
                piece.append((part, look))
                used += len(part)
                position += len(part)
        yield tuple(piece)


def split_lines(spans: Iterable[Span]) -> list[list[Span]]:
    lines: list[list[Span]] = [[]]
    for text, look in spans:
        for number, part in enumerate(text.split("\n")):
            if number:
                lines.append([])
            if part:
                lines[-1].append((part, look))
    return lines


def wrap(
    spans: Iterable[Span],
    width: int,
    first: Sequence[Span] = (),
    rest: Sequence[Span] = (),
    fill: str | None = None,
) -> list[Line]:
    """Word-wrap into rows of `width` cells, behind the margin `first` and after it `rest`."""
    margin, later_margin = tuple(_prepared(first, fill)), tuple(_prepared(rest, fill))
    room, later_room = width - cells(plain(margin)), width - cells(plain(later_margin))
    rows = []
    for line in split_lines(_prepared(spans, fill)):
        text = plain(line)
        if not text or cells(text) <= room:
            rows.append(Line(tuple(line), margin, "\n", fill))
        else:
            pieces = divide(line, [at for row in _breaks(text, room, later_room) for at in row])
            for number, (gap, piece) in enumerate(zip(pieces, pieces, strict=True)):
                rows.append(Line(piece, margin, plain(gap) if number else "\n", fill))
                margin = later_margin
        margin, room = later_margin, later_room
    return rows


def _prepared(spans: Iterable[Span], fill: str | None = None) -> list[Span]:
    if fill is None:
        return [(printable(text), look) for text, look in spans]
    ground = style(bgcolor=fill)
    return [(printable(text), ground + look) for text, look in spans]


def clip(spans: Iterable[Span], width: int, right: Iterable[Span] = ()) -> Line:
    """One row, cut with an ellipsis if need be, with `right` at the right edge."""
    tail = _shortened(right, width)
    room = width - cells(plain(tail))
    if not tail:
        return Line(_shortened(spans, room))
    head = _shortened(spans, room - 1)
    return Line((*head, (" " * (room - cells(plain(head))), style()), *tail))


def _shortened(spans: Iterable[Span], room: int) -> tuple[Span, ...]:
    flat = tuple((text.replace("\n", " "), look) for text, look in _prepared(spans) if text)
    text = plain(flat)
    if fitting(text, room) == len(text):
        return flat
    if room < 1:
        return ()
    kept = next(divide(flat, [fitting(text, room - 1)]))
    return (*kept, ("…", (kept or flat)[-1][1]))


def indent(lines: Iterable[Line], margin_spans: Iterable[Span]) -> list[Line]:
    """Put a margin before rows that were wrapped narrow enough to leave room for it."""
    outer = tuple(_prepared(margin_spans))
    return [Line(row.spans, outer + row.margin, row.joint, row.fill, row.lead) for row in lines]
