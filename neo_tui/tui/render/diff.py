"""One file's unified diff rendered as numbered rows, with the changed words marked."""

import re
from collections.abc import Sequence
from functools import lru_cache, partial

from neo_tui.config.format import printable
from neo_tui.repo.diff import DiffLine, parse_hunks
from neo_tui.tui.render.code import highlight, split_into_chunks
from neo_tui.tui.render.line import (
    DeferredRows,
    Highlight,
    Line,
    StackedRows,
    apply_highlights,
    count_wrapped_rows,
    wrap,
)
from neo_tui.tui.render.palette import Palette, style

# Comparing takes quadratic time, and past these a change is a rewrite anyway.
_MAX_COMPARED_LINES = 40
_MAX_COMPARED_CHARACTERS = 2_000
_MAX_CHANGED_SHARE = 0.75  # of a line; more, and marks would only be noise

_WORD = re.compile(r""""\w+"|'\w+'|\w+|\S|^\s+|\s+$""")
_Ranges = list[tuple[int, int]]


def highlight_changed_words(
    lines: Sequence[DiffLine], index: int, palette: Palette
) -> list[Highlight]:
    """Return highlights for a line's changed words, by offset in its printable text.

    They are bold, for screens without colour.
    """
    sign = lines[index].sign
    if sign not in "+-":
        return []
    start = stop = index
    while start and lines[start - 1].sign in "+-" and index - start <= _MAX_COMPARED_LINES:
        start -= 1
    while stop < len(lines) and lines[stop].sign in "+-" and stop - start <= _MAX_COMPARED_LINES:
        stop += 1
    run = lines[start:stop]
    if (
        len(run) > _MAX_COMPARED_LINES
        or sum(len(line.text) for line in run) > _MAX_COMPARED_CHARACTERS
    ):
        return []
    ground = palette.added_words if sign == "+" else palette.removed_words
    look = style(palette.text, ground, bold=True)
    return [Highlight(*span, look) for span in _find_changed_ranges(tuple(run))[index - start]]


@lru_cache(maxsize=256)
def _find_changed_ranges(run: tuple[DiffLine, ...]) -> list[_Ranges]:
    """Return each line's changed ranges.

    Each side is compared as one list of words, so split or joined lines still match.
    """
    from difflib import SequenceMatcher

    texts = [printable(line.text.removesuffix("\r")) for line in run]
    words = [(row, word) for row, text in enumerate(texts) for word in _WORD.finditer(text)]
    old, new = ([pair for pair in words if run[pair[0]].sign == sign] for sign in "-+")
    matcher = SequenceMatcher(None, [w[0] for _, w in old], [w[0] for _, w in new], autojunk=False)
    ranges: list[_Ranges] = [[] for _ in run]
    for kind, old_start, old_stop, new_start, new_stop in matcher.get_opcodes():
        if kind == "equal":
            continue
        for row, word in (*old[old_start:old_stop], *new[new_start:new_stop]):
            start = word.start()
            if ranges[row] and not texts[row][ranges[row][-1][1] : start].strip():
                start = ranges[row].pop()[0]
            ranges[row].append((start, word.end()))
    return [
        found if _is_partial_change(text, found) else []
        for text, found in zip(texts, ranges, strict=True)
    ]


def _is_partial_change(text: str, ranges: _Ranges) -> bool:
    changed = "".join(text[start:end] for start, end in ranges)
    return len("".join(changed.split())) < _MAX_CHANGED_SHARE * len("".join(text.split()))


def render_diff(unified_diff: str, filename: str, width: int, palette: Palette) -> Sequence[Line]:
    text = printable(unified_diff).removesuffix("\n")
    hunks = [hunk.lines for hunk in parse_hunks(text)]
    if not hunks:
        # A change of mode or of a binary file has only its header to show.
        return wrap([(text, style(palette.muted))], width) if text else []
    digits = len(str(max(shown_line_number(change) for hunk in hunks for change in hunk)))
    gap = wrap([], width, [(_gutter("⋮", " ", digits), style(palette.faint))], fill=palette.surface)
    room = width - len(_gutter("", " ", digits))
    parts: list[Sequence[Line]] = []
    for hunk in hunks:
        if parts:
            parts.append(gap)
        start = 0
        for chunk in split_into_chunks([change.text for change in hunk]):
            part = range(start, start := start + len(chunk))
            rows = partial(_render_hunk_part, hunk, part, filename, digits, width, palette)
            parts.append(DeferredRows(count_wrapped_rows(chunk, room), rows))
    return StackedRows(*parts)


def shown_line_number(line: DiffLine) -> int:
    return line.old if line.sign == "-" else line.new


def _gutter(label: int | str, sign: str, digits: int) -> str:
    return f" {label:>{digits}} {sign} "


def _render_hunk_part(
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
        sign, number = hunk[index].sign, shown_line_number(hunk[index])
        spans = apply_highlights(
            next(before if sign == "-" else after), highlight_changed_words(hunk, index, palette)
        )
        if sign == " ":
            next(before)
        colour, fill = looks[sign]
        first = [(_gutter(number, sign, digits), style(colour))]
        rest = [(_gutter("", " ", digits), style())]
        rows += wrap(spans, width, first, rest, fill)
    return rows
