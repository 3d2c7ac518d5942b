"""Let the events of a slow stream gather, since waking for each costs more than handling it."""

import asyncio
import time

UNDER_WAY = 0.3  # seconds: a short reply, and the first words of any, are never held up
A_WAIT = 0.001
PAUSE = 0.06  # less than a frame of the screen
BACKLOG = 100  # events with no wait between them: the reader is behind, not ahead


class Pace:
    def __init__(self) -> None:
        self._began = time.monotonic()
        self._in_a_row = 0
        self.resume()

    def after_event(self) -> float:
        """How long to pause. Call `resume` afterwards."""
        self._in_a_row += 1
        # The clock alone would take a busy machine, or the screen's turn, for a slow server.
        if (read_from := self._read_from) is None:
            return 0
        self.resume()
        if (now := time.monotonic()) - read_from <= A_WAIT:
            return 0
        behind, self._in_a_row = self._in_a_row > BACKLOG, 0
        return PAUSE if not behind and now > self._began + UNDER_WAY else 0

    def resume(self) -> None:
        """The loop next gets a turn when the events at hand have run out."""
        self._read_from: float | None = None
        asyncio.get_running_loop().call_soon(self._note_reading)

    def _note_reading(self) -> None:
        self._read_from = time.monotonic()
