"""A few rows that are as tall as their content: the base of the status line, footer and lists."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from textual.geometry import Region
from textual.strip import Strip

from neo_tui.tui.render.line import Line
from neo_tui.tui.render.palette import Palette
from neo_tui.tui.widgets.block_view import BlockView

DrawFunction = Callable[[int, Palette], Sequence[Line]]


@dataclass(eq=False)
class _FunctionBlock:
    draw: DrawFunction

    def lines(self, width: int, palette: Palette) -> Sequence[Line]:
        return self.draw(width, palette)


class Panel(BlockView):
    DEFAULT_CSS = "Panel { height: 1; padding: 0 2; }"

    def __init__(self, palette: Palette, draw: DrawFunction, classes: str | None = None) -> None:
        super().__init__(palette, classes=classes)
        self._drawing = _FunctionBlock(draw)
        self.append(self._drawing)

    def redraw(self) -> None:
        self.invalidate_block(self._drawing)

    def render_lines(self, crop: Region) -> list[Strip]:
        if self.outer_size != self._drawn_size:  # A drawing may depend on the height too.
            self._viewport.invalidate_block(self._drawing)
        return super().render_lines(crop)

    def fit_to_content(self) -> None:
        """Redraw at the height of the content, which must not depend on the width."""
        height = len(self._drawing.lines(self.size.width or 80, self.palette))
        if self.styles.height is None or self.styles.height.value != height:
            self.styles.height = height  # Only then: it lays the whole screen out again.
        self.redraw()
        self.follow()


def visible_range(count: int, index: int, size: int) -> range:
    """Return the range of at most `size` items to show, which includes item `index`."""
    start = max(0, min(index - size // 2, count - size))
    return range(start, min(count, start + size))
