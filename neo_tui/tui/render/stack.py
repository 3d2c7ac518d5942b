"""Long runs of rows that cost nothing until they are looked at."""

from abc import abstractmethod
from bisect import bisect_right
from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import accumulate
from typing import overload

from neo_tui.tui.render.line import Line, Span, indent


class _Rows(Sequence[Line]):
    @abstractmethod
    def _row(self, index: int) -> Line: ...

    @overload
    def __getitem__(self, index: int) -> Line: ...
    @overload
    def __getitem__(self, index: slice) -> list[Line]: ...
    def __getitem__(self, index: int | slice) -> Line | list[Line]:
        if isinstance(index, int) and index >= 0:  # As for every row of every frame.
            return self._row(index)
        wanted = range(len(self))[index]
        return self._row(wanted) if isinstance(wanted, int) else [*map(self._row, wanted)]


class Stack(_Rows):
    """Runs of rows, one under another and behind one margin, without copying any."""

    def __init__(self, *parts: Sequence[Line], margin: Sequence[Span] = ()) -> None:
        self._parts = parts
        self._margin = margin
        self._starts = list(accumulate(map(len, parts), initial=0))

    def __len__(self) -> int:
        return self._starts[-1]

    def _row(self, index: int) -> Line:
        part = bisect_right(self._starts, index) - 1
        line = self._parts[part][index - self._starts[part]]
        return indent([line], self._margin)[0] if self._margin else line


class Deferred(_Rows):
    """Rows whose number is known, made when the first of them is asked for."""

    def __init__(self, length: int, make: Callable[[], Sequence[Line]]) -> None:
        self._length = length
        self._make = make

    @cached_property
    def _made(self) -> Sequence[Line]:
        return self._make()

    def __len__(self) -> int:
        return self._length

    def _row(self, index: int) -> Line:
        return self._made[index]
