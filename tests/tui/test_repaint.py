from contextlib import asynccontextmanager

import pyte
import pytest
from hypothesis import given
from hypothesis import strategies as st
from rich.console import Console
from rich.segment import Segment
from textual.geometry import Offset
from textual.strip import Strip

from harness.driver import until
from neo_tui.agent.events import TextDelta
from neo_tui.tui.notifier import show_toast
from neo_tui.tui.textual_compat.repaint import RowUpdate

STRIPS = {letter: Strip([Segment(letter * 3)]) for letter in "abcdefgh"}


@given(st.text("abcdefgh", min_size=12, max_size=12), st.integers(0, 6), st.integers(0, 6))
def test_the_terminal_ends_up_with_the_new_rows_and_keeps_those_around_them(rows, was, now):
    before, after = rows[was : was + 6], rows[now : now + 6]
    terminal = pyte.Screen(3, 8)
    stream = pyte.Stream(terminal)
    stream.feed("\r\n".join(letter * 3 for letter in f"^{before}$"))
    frames = ([STRIPS[letter] for letter in frame] for frame in (before, after))
    stream.feed(RowUpdate(*frames).to_escape_codes(Offset(0, 1), True, Console()))
    assert terminal.display == [letter * 3 for letter in f"^{after}$"]


class Mirror:
    """A terminal that is sent all that the app displays."""

    def __init__(self, screen, size):
        self.screen, self.frames = screen, []
        self._terminal = pyte.Screen(*size)
        self._stream = pyte.Stream(self._terminal)

    def display(self, _, update):
        if update and not self.screen.app._batch_count:
            self.frames.append(update.render_segments(self.screen.app.console))
            self._stream.feed(self.frames[-1].replace("\n", "\r\n"))

    async def shows(self, text):
        await until(lambda: text in self.screen.text)
        await until(lambda: "\n".join(self._terminal.display) == self.screen.text, seconds=10)

    async def stream(self, *numbers):
        for number in numbers:
            self.screen.tab.handle_events([TextDelta(f"- Line {number}.\n")])
            await self.shows(f"Line {number}.")


@pytest.fixture
def mirrored(shell, monkeypatch):
    @asynccontextmanager
    async def open(columns):
        async with shell(size=(columns, 20)) as screen:
            await until(lambda: screen.tab.status.sandbox is not None)
            mirror = Mirror(screen, (columns, 20))
            monkeypatch.setattr(screen.app, "_display", mirror.display)
            screen.app.screen.refresh()
            screen.tab.handle_events([TextDelta("".join(f"- Line {n}.\n" for n in range(40)))])
            await mirror.shows("Line 39.")
            yield mirror

    return open


async def test_a_new_line_is_the_only_one_that_is_written(mirrored):
    async with mirrored(80) as mirror:
        await mirror.stream(40)
        mirror.frames.clear()
        await mirror.stream(41, 42)
        assert "".join(mirror.frames).count("Line ") == 2


async def test_views_that_change_together_are_written_together(mirrored):
    async with mirrored(80) as mirror:
        await mirror.screen.pilot.pause(0.3)  # Past the rest that follows a frame.
        mirror.screen.tab.status_line.hint("A hint")
        await mirror.stream(40)
        assert ["A hint" in frame for frame in mirror.frames if "Line 40." in frame] == [True]


async def test_a_fault_in_one_view_leaves_no_other_stale(mirrored, monkeypatch):
    async with mirrored(80) as mirror:
        view = mirror.screen.tab
        view.footer._is_due = view.transcript._is_due = True
        view.handle_events([TextDelta("- Line 40.\n")])
        with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
            patch.setattr(view.footer, "_advance", lambda: 1 / 0)
            view.transcript._frame()
        await mirror.shows("Line 40.")


@pytest.mark.parametrize("columns", [80, 150], ids=["alone", "beside the sidebar"])
async def test_nothing_else_moves_with_the_transcript(mirrored, columns):
    async with mirrored(columns) as mirror:
        await mirror.stream(40, 41)
        show_toast(mirror.screen.app, "In the way")
        await mirror.shows("In the way")
        await mirror.stream(42, 43)
        mirror.screen.app.clear_notifications()
        await mirror.stream(44, 45)
        mirror.screen.tab.transcript.scroll_lines(-3)
        await mirror.shows("more below")
