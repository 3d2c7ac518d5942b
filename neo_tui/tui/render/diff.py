"""One file's unified diff as numbered, tinted and coloured rows."""

from collections.abc import Sequence
from functools import partial

from neo_tui.config.printable import printable
from neo_tui.repo.hunks import DiffLine, parse_hunks
from neo_tui.tui.render.code import chunks
from neo_tui.tui.render.line import Line, height, wrap
from neo_tui.tui.render.paint import marked
from neo_tui.tui.render.palette import Palette, style
from neo_tui.tui.render.stack import Deferred, Stack
from neo_tui.tui.render.syntax import highlight
from neo_tui.tui.render.words import changed_words


def diff_lines(unified_diff: str, filename: str, width: int, palette: Palette) -> Sequence[Line]:
    text = printable(unified_diff).removesuffix("\n")
    hunks = [hunk.lines for hunk in parse_hunks(text)]
    if not hunks:
        # A change of mode or of a binary file has only its header to show.
        return wrap([(text, style(palette.muted))], width) if text else []
    digits = len(str(max(number_of(change) for hunk in hunks for change in hunk)))
    gap = wrap([], width, [(_gutter("⋮", " ", digits), style(palette.faint))], fill=palette.surface)
    room = width - len(_gutter("", " ", digits))
    parts: list[Sequence[Line]] = []
    for hunk in hunks:
        if parts:
            parts.append(gap)
        start = 0
        for chunk in chunks([change.text for change in hunk]):
            part = range(start, start := start + len(chunk))
            rows = partial(_rows, hunk, part, filename, digits, width, palette)
            parts.append(Deferred(height(chunk, room), rows))
    return Stack(*parts)


def number_of(line: DiffLine) -> int:
    return line.old if line.sign == "-" else line.new


def _gutter(label: int | str, sign: str, digits: int) -> str:
    return f" {label:>{digits}} {sign} "


def _rows(
    hunk: Sequence[DiffLine], part: range, filename: str, digits: int, width: int, palette: Palette
) -> list[Line]:
    changes = hunk[part.start : part.stop]
    # Each side is lexed alone: interleaved, they would not be a program.
    before = iter(highlight([c.text for c in changes if c.sign != "+"], filename, palette))
    after = iter(highlight([c.text for c in changes if c.sign != "-"], filename, palette))
    looks = {
        "+": (palette.good, palette.added),
        "-": (palette.bad, palette.removed),
        " ": (palette.faint, palette.surface),
    }
    rows = []
    for index in part:
        sign, number = hunk[index].sign, number_of(hunk[index])
        spans = marked(next(before if sign == "-" else after), changed_words(hunk, index, palette))
        if sign == " ":
            next(before)
        colour, fill = looks[sign]
        first = [(_gutter(number, sign, digits), style(colour))]
        rest = [(_gutter("", " ", digits), style())]
        rows += wrap(spans, width, first, rest, fill)
    return rows
