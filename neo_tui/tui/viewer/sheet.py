"""The viewer's content: a review's stops on a block view, scrolled to keep the cursor in sight."""

from bisect import bisect_right
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from neo_tui.chat.review.review import Review
from neo_tui.tui.block_view import BlockView
from neo_tui.tui.render.line import Line
from neo_tui.tui.render.palette import Palette
from neo_tui.tui.render.viewport import Place, Row
from neo_tui.tui.viewer.colours import Colours
from neo_tui.tui.viewer.rows import Rows

SPLIT_FROM = 140  # columns
_STOPS_PER_PASSAGE = 16
_MARGIN = 2  # rows kept in sight past the cursor


@dataclass(eq=False, slots=True)
class _Passage:
    stops: range
    draw: Callable[[int], list[Line]]
    starts: list[int] = field(default_factory=list)  # the first row of each stop, once drawn

    def lines(self, width: int, palette: Palette) -> Sequence[Line]:
        rows: list[Line] = []
        self.starts = []
        for position in self.stops:
            self.starts.append(len(rows))
            rows += self.draw(position)
        return rows

    def stop_at(self, row: int) -> int:
        return self.stops[bisect_right(self.starts, row) - 1]


class Sheet(BlockView):
    HINTS_AT_MORE = False

    def __init__(self, palette: Palette, review: Review, moved: Callable[[], None]) -> None:
        """`moved` is called when scrolling takes the cursor along."""
        super().__init__(palette)
        self.wants_split: bool | None = None  # None: if there is room
        self.active = False
        self._review, self._moved = review, moved
        self._look = self._current_look(Colours(review.page, palette))
        self._passages: list[_Passage] = []
        self._cursor = 0
        self._jumped = False

    def sync(self, jumped: bool = False) -> None:
        """Show the review as it is now. After a jump, with room around the cursor."""
        self._jumped |= jumped
        self._draw_soon(at_once=True)

    def position_at(self, click: BlockView.Clicked) -> int | None:
        return self._stop_in(click.block, click.row) if click.block in self._passages else None

    def step(self, by: int) -> None:
        """A stop that is taller than the view is read through before it is left."""
        shown = self._shown()
        if set(shown) == {self._review.cursor}:
            top = self._viewport.visible()[0].place
            self.scroll_lines(by)
            if self._viewport.visible()[0].place != top:
                return
        self._review.move_to(self._review.cursor + by)

    def page(self, direction: int) -> None:
        """The cursor keeps its row, until an end is reached."""
        before, cursor = self._shown(), self._review.cursor
        top = self._viewport.visible()[:1]
        super().page(direction)
        if [row.place for row in self._viewport.visible()[:1]] == [row.place for row in top]:
            self._review.move_to(cursor + direction * len(before))
        elif cursor in before:
            self.take_cursor(self._shown()[before.index(cursor)])

    def scroll_lines(self, count: int) -> None:
        super().scroll_lines(count)
        if shown := self._shown():
            self.take_cursor(max(shown[0], min(self._review.cursor, shown[-1])))

    def take_cursor(self, position: int) -> None:
        self._review.move_to(position)
        self._redraw_cursor()
        self._moved()

    def _fit(self, width: int, height: int) -> None:
        review, old = self._review, self._look
        shown = self._stops_of(self._rows)
        row = shown.index(self._cursor) if self._cursor in shown else height // 3
        resized = (width, height) != (self._viewport.width, self._viewport.height)
        super()._fit(width, height)
        review.set_split(width >= SPLIT_FROM if self.wants_split is None else self.wants_split)
        self._look = self._current_look(old.colours)
        relaid = self._look.outline is not old.outline or not self._passages
        moved = self._cursor != review.cursor
        if relaid:
            self._cut_passages()
        elif self._look != old:
            self._viewport.forget()
        self._redraw_cursor()
        if self._jumped and (relaid or self._cursor not in shown[: height * 2 // 3]):
            self._put_cursor(height // 3)
            self._skip_cut_stop()
        elif relaid or resized:
            self._put_cursor(min(row, height - 1))
        if relaid or resized or moved or self._jumped:
            self._keep_in_sight(height, 0 if relaid else _MARGIN)
        self._jumped = False

    def _current_look(self, colours: Colours) -> Rows:
        review = self._review
        if colours.page is not review.page or colours.palette is not self.palette:
            colours = Colours(review.page, self.palette)
        width = self._viewport.width
        return Rows(review.outline, colours, width, review.pattern, review.marked, self.active)

    def _cut_passages(self) -> None:
        stops = range(len(self._look.outline.stops))
        self._passages = [
            _Passage(stops[start : start + _STOPS_PER_PASSAGE], self._draw_stop)
            for start in stops[::_STOPS_PER_PASSAGE]
        ]
        self._cursor = self._review.cursor
        self.replace_all(self._passages)

    def _draw_stop(self, position: int) -> list[Line]:
        return self._look.of(position, position == self._cursor)

    def _redraw_cursor(self) -> None:
        if self._cursor != self._review.cursor:
            for position in (self._cursor, self._review.cursor):
                self._viewport.changed(self._passages[position // _STOPS_PER_PASSAGE])
            self._cursor = self._review.cursor

    def _put_cursor(self, above: int) -> None:
        passage = self._passages[self._cursor // _STOPS_PER_PASSAGE]
        start = self._viewport.place(passage, 0)
        next(self._viewport.rows_from(start))  # Only drawing it tells where its stops start.
        row = passage.starts[self._cursor % _STOPS_PER_PASSAGE]
        self._viewport.move_to(Place(start.rank, row), max(above, 0))

    def _skip_cut_stop(self) -> None:
        """So that the view does not open on the tail of a wrapped line."""
        for row in self._viewport.visible():
            if isinstance(row.block, _Passage) and row.place.row in row.block.starts:
                self._viewport.move_to(row.place)
                return

    def _keep_in_sight(self, height: int, margin: int) -> None:
        shown, tall = self._stops_of(self._viewport.visible()), len(self._draw_stop(self._cursor))
        if not shown:
            return
        margin = max(min(margin, (height - tall) // 2), 0)
        if self._cursor <= shown[min(margin, len(shown) - 1)]:
            self._put_cursor(margin)
        elif self._cursor not in shown or shown.index(self._cursor) + tall + margin > height:
            self._put_cursor(height - tall - margin)

    def _shown(self) -> list[int]:
        """The stop of each row in view, once all that is pending has been applied."""
        self._fit(self._viewport.width, self._viewport.height)
        self._rows = self._viewport.visible()
        return self._stops_of(self._rows)

    def _stops_of(self, rows: list[Row]) -> list[int]:
        return [self._stop_in(row.block, row.place.row) for row in rows]

    def _stop_in(self, block: object, row: int) -> int:
        assert isinstance(block, _Passage)
        return block.stop_at(row)
