"""A scroll position in a list of blocks, which renders only the blocks that it passes over."""

from bisect import bisect_left
from collections import OrderedDict
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple, Protocol

from neo_tui.tui.render.line import Line
from neo_tui.tui.render.palette import Palette

CACHED_BLOCKS = 256


class Block(Protocol):
    def lines(self, width: int, palette: Palette) -> Sequence[Line]: ...


class Place(NamedTuple):
    """A row of the content. A block's rank, unlike its index, survives changes around it."""

    rank: int
    row: int


class Row(NamedTuple):
    place: Place
    block: Block
    line: Line


class Viewport:
    def __init__(self, palette: Palette) -> None:
        self.palette = palette
        self.width = self.height = 0
        self.blocks: list[Block] = []
        self.following = True
        self._ranks: list[int] = []
        self._rank_of: dict[int, int] = {}
        self._top = Place(0, 0)
        self._rendered: OrderedDict[int, Sequence[Line]] = OrderedDict()

    def append(self, block: Block) -> None:
        self._insert(len(self.blocks), [block], self._ranks[-1] + 1 if self._ranks else 0)

    def prepend(self, blocks: Iterable[Block]) -> None:
        older = list(blocks)
        self._insert(0, older, self._ranks[0] - len(older) if self._ranks else 0)

    def _insert(self, index: int, blocks: list[Block], first_rank: int) -> None:
        ranks = range(first_rank, first_rank + len(blocks))
        self.blocks[index:index] = blocks
        self._ranks[index:index] = ranks
        self._rank_of.update(zip(map(id, blocks), ranks, strict=True))

    def remove(self, block: Block) -> None:
        self.changed(block)
        index = bisect_left(self._ranks, self._rank_of.pop(id(block)))
        del self.blocks[index], self._ranks[index]

    def changed(self, block: Block) -> None:
        self._rendered.pop(id(block), None)

    def forget(self) -> None:
        self._rendered.clear()

    def place(self, block: Block, row: int) -> Place:
        return Place(self._rank_of[id(block)], row)

    def reshape(self, width: int, height: int, palette: Palette) -> None:
        """Take a new size or palette, keeping about the same text at the top."""
        self.height = height
        if (width, palette) == (self.width, self.palette):
            return
        index = bisect_left(self._ranks, self._top.rank)
        anchored = not self.following and self.width and index < len(self.blocks)
        before = len(self._lines(index)) if anchored else 0
        self.width, self.palette = width, palette
        self.forget()
        if before:
            self._top = Place(self._top.rank, self._top.row * len(self._lines(index)) // before)

    def move_to(self, place: Place, above: int = 0) -> None:
        self._top, self.following = place, False
        for row in islice(self._rows_above(place), above):
            self._top = row.place

    def scroll(self, count: int) -> None:
        """Move down, or up if negative. Reaching the end resumes following."""
        self.visible()
        rows = self.rows_from(self._top) if count >= 0 else self._rows_above(self._top)
        if passed := list(islice(rows, count + 1 if count >= 0 else -count)):
            self.move_to(passed[-1].place)
        if count >= 0:
            self.following = not self.more_below()

    def visible(self) -> list[Row]:
        rows = [] if self.following else list(islice(self.rows_from(self._top), self.height))
        if len(rows) < self.height and self.blocks:
            end = Place(self._ranks[-1] + 1, 0)
            rows = list(islice(self._rows_above(end), self.height))[::-1]
        if rows:
            self._top = rows[0].place
        return rows

    def more_below(self) -> bool:
        return not self.following and any(islice(self.rows_from(self._top), self.height, None))

    def blocks_above(self) -> int:
        return bisect_left(self._ranks, self._top.rank)

    def rows_from(self, start: Place) -> Iterator[Row]:
        for index in range(bisect_left(self._ranks, start.rank), len(self.blocks)):
            rank, lines = self._ranks[index], self._lines(index)
            for row in range(start.row if rank == start.rank else 0, len(lines)):
                yield Row(Place(rank, row), self.blocks[index], lines[row])

    def _rows_above(self, end: Place) -> Iterator[Row]:
        for index in reversed(range(bisect_left(self._ranks, end.rank + 1))):
            rank, lines = self._ranks[index], self._lines(index)
            for row in reversed(
                range(min(end.row, len(lines)) if rank == end.rank else len(lines))
            ):
                yield Row(Place(rank, row), self.blocks[index], lines[row])

    def _lines(self, index: int) -> Sequence[Line]:
        block = self.blocks[index]
        if id(block) not in self._rendered:
            self._rendered[id(block)] = block.lines(self.width, self.palette)
            if len(self._rendered) > CACHED_BLOCKS:
                self._rendered.popitem(last=False)
        self._rendered.move_to_end(id(block))
        return self._rendered[id(block)]
