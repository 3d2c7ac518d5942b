"""Which words of a changed line are the change."""

import re
from collections.abc import Sequence
from functools import lru_cache

from neo_tui.config.printable import printable
from neo_tui.repo.hunks import DiffLine
from neo_tui.tui.render.paint import Mark
from neo_tui.tui.render.palette import Palette, style

# Comparing takes quadratic time, and past these a change is a rewrite anyway.
_MOST_LINES = 40
_MOST_CHARACTERS = 2_000
_MOST_CHANGED = 0.75  # of a line; more, and marks would only be noise

_WORD = re.compile(r""""\w+"|'\w+'|\w+|\S|^\s+|\s+$""")
_Ranges = list[tuple[int, int]]


def changed_words(lines: Sequence[DiffLine], index: int, palette: Palette) -> list[Mark]:
    """By offsets in the printable text. Bold, for screens without colour."""
    sign = lines[index].sign
    if sign not in "+-":
        return []
    start = stop = index
    while start and lines[start - 1].sign in "+-" and index - start <= _MOST_LINES:
        start -= 1
    while stop < len(lines) and lines[stop].sign in "+-" and stop - start <= _MOST_LINES:
        stop += 1
    run = lines[start:stop]
    if len(run) > _MOST_LINES or sum(len(line.text) for line in run) > _MOST_CHARACTERS:
        return []
    ground = palette.added_words if sign == "+" else palette.removed_words
    look = style(palette.text, ground, bold=True)
    return [Mark(*span, look) for span in _compared(tuple(run))[index - start]]


@lru_cache(maxsize=256)
def _compared(run: tuple[DiffLine, ...]) -> list[_Ranges]:
    """Each side is one run of words, so lines that were split or joined still match."""
    from difflib import SequenceMatcher

    texts = [printable(line.text.removesuffix("\r")) for line in run]
    words = [(row, word) for row, text in enumerate(texts) for word in _WORD.finditer(text)]
    old, new = ([pair for pair in words if run[pair[0]].sign == sign] for sign in "-+")
    matcher = SequenceMatcher(None, [w[0] for _, w in old], [w[0] for _, w in new], autojunk=False)
    ranges: list[_Ranges] = [[] for _ in run]
    for kind, old_start, old_stop, new_start, new_stop in matcher.get_opcodes():
        for row, word in (*old[old_start:old_stop], *new[new_start:new_stop]) * (kind != "equal"):
            start = word.start()
            if ranges[row] and not texts[row][ranges[row][-1][1] : start].strip():
                start = ranges[row].pop()[0]
            ranges[row].append((start, word.end()))
    return [
        found if _is_telling(text, found) else [] for text, found in zip(texts, ranges, strict=True)
    ]


def _is_telling(text: str, ranges: _Ranges) -> bool:
    changed = "".join(text[start:end] for start, end in ranges)
    return len("".join(changed.split())) < _MOST_CHANGED * len("".join(text.split()))
