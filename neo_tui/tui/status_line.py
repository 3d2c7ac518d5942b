"""What the turn is doing, above the composer."""

import time

from neo_tui.chat.events import Status
from neo_tui.config.wording import duration
from neo_tui.tui.panel import Panel
from neo_tui.tui.render.line import Line, Span, clip
from neo_tui.tui.render.palette import Palette, style

SPINNER = "◐◓◑◒"
TICK_SECONDS = 0.25
HINT_SECONDS = 2.0


class StatusLine(Panel):
    def __init__(self, palette: Palette) -> None:
        super().__init__(palette, self._lines)
        self.status = Status()
        self.asking = False
        self.interruptible = True
        self._hint, self._hint_until = "", 0.0

    def hint(self, text: str) -> None:
        """A few words that go away by themselves."""
        self._hint, self._hint_until = text, time.monotonic() + HINT_SECONDS
        self.set_timer(HINT_SECONDS + 0.05, self.redraw)
        self.redraw()

    def _lines(self, width: int, palette: Palette) -> list[Line]:
        status, now, faint = self.status, time.monotonic(), style(palette.faint)
        hint = [(self._hint, style(palette.accent))] if now < self._hint_until else []
        if status.busy_since is None:
            return [clip([], width, hint)]
        glyph = "?" if self.asking else SPINNER[int(now / TICK_SECONDS) % len(SPINNER)]
        parts = (
            (status.label, style(palette.accent, bold=True)),
            (status.checklist.progress, style(palette.text)),
            ("Waiting for you" if self.asking else status.activity, style(palette.muted)),
        )
        spans: list[Span] = []
        for text, look in parts:
            if text:
                spans += [(" · " if spans else "", faint), (text, look)]
        escape = " · esc to interrupt" * self.interruptible
        elapsed = (f" {duration(int(now - status.busy_since))}{escape}", faint)
        return [clip([(f"{glyph} ", style(palette.accent)), *spans], width, hint or [elapsed])]
