"""One row of tabs, shown when there are several."""

from collections.abc import Callable

from textual import events

from neo_tui.config.wording import one_line
from neo_tui.tui.panel import Panel, window
from neo_tui.tui.render.line import Line, Span, cells, clip, plain
from neo_tui.tui.render.palette import Palette, style
from neo_tui.tui.tab import Tab

NARROWEST, WIDEST = 14, 32
CLOSE = " × "


class TabBar(Panel):
    DEFAULT_CSS = "TabBar { display: none; height: 2; padding: 0 1; }"

    def __init__(
        self, palette: Palette, choose: Callable[[Tab], None], close: Callable[[Tab], object]
    ) -> None:
        super().__init__(palette, self._lines)
        self._choose, self._close = choose, close
        self._tabs: list[Tab] = []
        self._current = 0
        self._ends: list[tuple[int, Tab]] = []

    def list_tabs(self, tabs: list[Tab], current: Tab) -> None:
        self._tabs, self._current = list(tabs), tabs.index(current)
        self.display = len(tabs) > 1
        self.redraw()

    def on_click(self, event: events.Click) -> None:
        x = event.x - self.gutter.left
        for end, tab in self._ends:
            if x < end:
                closing = tab is self._tabs[self._current] and x >= end - len(CLOSE)
                (self._close if closing else self._choose)(tab)
                return

    def _lines(self, width: int, palette: Palette) -> list[Line]:
        count = len(self._tabs)
        shown = window(count, self._current, max(1, (width - 4) // NARROWEST))
        room = min(WIDEST, (width - 4) // max(1, len(shown)))
        spans: list[Span] = []
        self._ends = []
        for number in shown:
            tab, current = self._tabs[number], number == self._current
            ground = palette.surface if current else None
            glyph, colour = _state(tab, palette)
            words = style(palette.text if current else palette.muted, ground, bold=current)
            title = clip([(one_line(tab.title, WIDEST), words)], room - len(CLOSE) - 3).spans
            closer = (CLOSE if current else " " * len(CLOSE), style(palette.faint, ground))
            spans += [(f" {glyph} ", style(colour, ground)), *title, closer]
            self._ends.append((cells(plain(spans)), tab))
        rule = clip([("─" * width, style(palette.border))], width)
        more = count - len(shown)
        return [clip(spans, width, [(f"+{more}", style(palette.faint))] * bool(more)), rule]


def _state(tab: Tab, palette: Palette) -> tuple[str, str]:
    if tab.question:
        return "?", palette.warning
    if tab.status.busy_since:
        return "◐", palette.accent
    return ("●", palette.good) if tab.unread else ("○", palette.faint)
