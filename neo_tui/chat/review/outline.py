"""A page in reading order: the lines that are shown, folds for the rest, and notes between."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain, takewhile, zip_longest

from msgspec import Struct

from neo_tui.chat.review.comments import Comment
from neo_tui.chat.review.findings import Pinned
from neo_tui.chat.review.page import Page

CONTEXT = 3
_SMALLEST_FOLD = 3


class Pair(Struct, frozen=True):
    """A removed line beside an added one."""

    left: int | None
    right: int | None


class Fold(Struct, frozen=True):
    lines: range
    heading: str


Note = Pinned | Comment
Stop = int | Pair | Fold | Note | str  # A number is an index of the page's lines; text is a notice.


def around(index: int) -> range:
    return range(max(index - CONTEXT, 0), index + CONTEXT + 1)


class Outline:
    """The places at which the cursor can stop. There is always one."""

    def __init__(
        self, page: Page, notes: Mapping[Note, int], unfolded: Iterable[range], split: bool
    ) -> None:
        self.page, self.split = page, split
        self.stops: list[Stop] = list(page.notices)
        self._notes = notes
        self._stop_of = [0] * len(page.lines)
        self._under: defaultdict[int, list[Note]] = defaultdict(list)
        for note, index in notes.items():
            self._under[index].append(note)
        headings = {span.start: hunk.heading for span, hunk in page.hunks.items()}
        done, total = 0, len(page.lines)
        # Between these, lines are laid out in bulk.
        self._special = sorted({*self._under, *chain(*page.hunks if split else ()), total})
        for span in _merged([*page.hunks, *map(around, self._under), *unfolded], total):
            self._fold(range(done, span.start), headings.get(span.start, ""))
            self._show(span)
            done = span.stop
        self._fold(range(done, total), "")
        if not page.lines:
            self.stops += notes

    def stop_of(self, index: int) -> int:
        """The stop that shows a line, or the fold that hides it."""
        return self._stop_of[index] if self._stop_of else 0

    def index_at(self, position: int) -> int:
        """The line that a stop shows or belongs to."""
        match stop := self.stops[position]:
            case int():
                return stop
            case Pair(left, right):
                return right if right is not None else left or 0
            case Fold(lines):
                return lines.start
            case str():
                return 0
        return self._notes[stop]

    def _fold(self, lines: range, heading: str) -> None:
        if lines:
            self._stop_of[lines.start : lines.stop] = [len(self.stops)] * len(lines)
            self.stops.append(Fold(lines, heading))

    def _show(self, span: range) -> None:
        index = span.start
        while index < span.stop:
            plain = range(index, min(self._special[bisect_left(self._special, index)], span.stop))
            self._stop_of[index : plain.stop] = range(len(self.stops), len(self.stops) + len(plain))
            self.stops += plain
            index += len(plain) or self._show_special(range(index, span.stop))

    def _show_special(self, rest: range) -> int:
        """How many lines it took."""
        if not self.split or self.page.lines[rest.start].sign not in "+-":
            self._add(rest.start, rest.start)
            return 1
        removed = self._run("-", rest)
        added = self._run("+", rest[len(removed) :])
        for sides in zip_longest(removed, added):
            self._add(Pair(*sides), *(side for side in sides if side is not None))
        return len(removed) + len(added)

    def _run(self, sign: str, among: range) -> list[int]:
        return list(takewhile(lambda index: self.page.lines[index].sign == sign, among))

    def _add(self, stop: Stop, *indices: int) -> None:
        position = len(self.stops)
        self.stops.append(stop)
        for index in indices:
            self._stop_of[index] = position
            self.stops += self._under.get(index, ())


def _merged(spans: list[range], total: int) -> Iterator[range]:
    start = stop = 0
    for span in sorted(spans, key=lambda span: span.start):
        if min(span.start, total) - stop >= _SMALLEST_FOLD:
            yield range(start, stop)
            start = min(span.start, total)
        stop = min(max(stop, span.stop), total)
    yield range(start, total if total - stop < _SMALLEST_FOLD else stop)
