"""One file's unified diff as numbered, tinted and coloured rows."""

import re
from collections.abc import Sequence
from functools import partial
from itertools import islice
from typing import NamedTuple

from neo_tui.config.printable import printable
from neo_tui.tui.render.code import chunks
from neo_tui.tui.render.line import Line, height, wrap
from neo_tui.tui.render.palette import Palette, style
from neo_tui.tui.render.stack import Deferred, Stack
from neo_tui.tui.render.syntax import highlight

_HUNK_HEADER = re.compile(r"@@ -(\d{1,12})(?:,\d+)? \+(\d{1,12})(?:,\d+)? @@")


class _Change(NamedTuple):
    sign: str
    number: int
    text: str


def diff_lines(unified_diff: str, filename: str, width: int, palette: Palette) -> Sequence[Line]:
    text = printable(unified_diff).removesuffix("\n")
    hunks = _hunks(text.split("\n"))
    if not hunks:
        # A change of mode or of a binary file has only its header to show.
        return wrap([(text, style(palette.muted))], width) if text else []
    digits = len(str(max(change.number for hunk in hunks for change in hunk)))
    gap = wrap([], width, [(_gutter("⋮", " ", digits), style(palette.faint))], fill=palette.surface)
    room = width - len(_gutter("", " ", digits))
    parts: list[Sequence[Line]] = []
    for hunk in hunks:
        if parts:
            parts.append(gap)
        changes = iter(hunk)
        for chunk in chunks([change.text for change in hunk]):
            rows = partial(_rows, [*islice(changes, len(chunk))], filename, digits, width, palette)
            parts.append(Deferred(height(chunk, room), rows))
    return Stack(*parts)


def _hunks(lines: list[str]) -> list[list[_Change]]:
    hunks: list[list[_Change]] = []
    old = new = 0
    for line in lines:
        sign = line[:1] or " "
        if header := _HUNK_HEADER.match(line):
            old, new = int(header[1]), int(header[2])
            hunks.append([])
        elif hunks and sign in "+- ":
            hunks[-1].append(_Change(sign, old if sign == "-" else new, line[1:]))
            old += sign != "+"
            new += sign != "-"
    return [hunk for hunk in hunks if hunk]


def _gutter(label: int | str, sign: str, digits: int) -> str:
    return f" {label:>{digits}} {sign} "


def _rows(
    changes: list[_Change], filename: str, digits: int, width: int, palette: Palette
) -> list[Line]:
    # Each side is lexed alone: interleaved, they would not be a program.
    before = iter(highlight([c.text for c in changes if c.sign != "+"], filename, palette))
    after = iter(highlight([c.text for c in changes if c.sign != "-"], filename, palette))
    looks = {
        "+": (palette.good, palette.added),
        "-": (palette.bad, palette.removed),
        " ": (palette.faint, palette.surface),
    }
    rows = []
    for sign, number, _ in changes:
        spans = next(before if sign == "-" else after)
        if sign == " ":
            next(before)
        colour, fill = looks[sign]
        first = [(_gutter(number, sign, digits), style(colour))]
        rest = [(_gutter("", " ", digits), style())]
        rows += wrap(spans, width, first, rest, fill)
    return rows
