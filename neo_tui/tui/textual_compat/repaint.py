"""Write widgets' changed rows straight to the terminal, and scroll the rows that only moved.

Textual would compose every widget again, and write a whole screenful for each line of scrolling.
"""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from rich.console import Console
from textual._compositor import CompositorUpdate
from textual.geometry import Offset, Region
from textual.screen import Screen
from textual.strip import Strip
from textual.widget import Widget


class RowUpdate(NamedTuple):
    """A widget's rows before and after a change. Rows are compared by identity."""

    before: Sequence[Strip]
    after: Sequence[Strip]

    def rows(self, shift: int = 0) -> list[int]:
        """Return the rows to write once the old ones have moved up by `shift`."""
        before = self.before
        return [
            y
            for y, strip in enumerate(self.after)
            if not (0 <= y + shift < len(before) and before[y + shift] is strip)
        ]

    def to_escape_codes(self, origin: Offset, may_scroll: bool, console: Console) -> str:
        (left, top), shift = origin, self._find_scroll_shift() if may_scroll else 0
        rows = "".join(
            f"\x1b[{top + y + 1};{left + 1}H{self.after[y].render(console)}"
            for y in self.rows(shift)
        )
        if not shift:
            return rows
        # Lines are deleted or inserted, since scrolling puts them in some terminals' history.
        move = f"\x1b[{top + 1};1H\x1b[{abs(shift)}{'M' if shift > 0 else 'L'}"
        return f"\x1b[{top + 1};{top + len(self.after)}r{move}\x1b[r{rows}"

    def _find_scroll_shift(self) -> int:
        """Return how far most rows have moved up, or 0 if scrolling would save no writes."""
        was_at = {id(strip): y for y, strip in enumerate(self.before)}
        moves = Counter(was_at[id(s)] - y for y, s in enumerate(self.after) if id(s) in was_at)
        shift = max(moves, key=moves.__getitem__, default=0)
        return shift if shift and len(self.rows(shift)) < len(self.rows()) else 0


class _RawUpdate(CompositorUpdate):
    def __init__(self, text: str) -> None:
        self._text = text

    def render_segments(self, console: Console) -> str:
        return self._text


def widgets_in_view(screen: Screen[Any]) -> Iterable[Widget]:
    return screen._compositor.visible_widgets


def repaint(screen: Screen[Any], changes: Mapping[Widget, RowUpdate]) -> None:
    """Paint all changes in one frame. Each `before` must be the widget's last painted rows."""
    changes = {widget: change for widget, change in changes.items() if change.rows()}
    if changes and (text := _render_updates(screen, changes)):
        screen.app._display(screen, _RawUpdate(text))  # type: ignore[arg-type]
        return
    for widget, change in changes.items():
        rows = change.rows()
        region = Region(0, rows[0], widget.outer_size.width, rows[-1] - rows[0] + 1)
        widget.refresh(region.translate(-widget.content_offset))


def _render_updates(screen: Screen[Any], changes: Mapping[Widget, RowUpdate]) -> str | None:
    """Return the escape codes, or None if Textual has a frame pending or a widget is covered."""
    app, parts = screen.app, []
    if screen is not app.screen or app._batch_count:
        return None
    if screen._dirty_widgets or screen._layout_required:
        return None
    for widget, change in changes.items():
        region = _find_uncovered_region(screen, widget)
        if not region or widget._repaint_regions or len(change.before) != region.height:
            return None
        spans_screen = region.width == screen.outer_size.width  # Terminals move only whole rows.
        parts.append(change.to_escape_codes(region.offset, spans_screen, app.console))
    return "".join(parts)


def _find_uncovered_region(screen: Screen[Any], widget: Widget) -> Region | None:
    in_front: list[Region] = []
    for each, (region, clip) in screen._compositor.visible_widgets.items():
        if each is widget:
            is_whole = clip.contains_region(region) and region.size == widget.outer_size
            return region if is_whole and not any(map(region.overlaps, in_front)) else None
        in_front.append(region)
    return None
