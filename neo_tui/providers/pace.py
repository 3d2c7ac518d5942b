"""Let the events of a slow stream gather, since waking for each costs more than handling it."""

import time

UNDER_WAY = 0.3  # seconds: a short reply, and the first words of any, are never held up
A_WAIT = 0.001
PAUSE = 0.035  # less than a frame of the screen
BACKLOG = 100  # events with no wait between them: the reader is behind, not ahead


class Pace:
    def __init__(self) -> None:
        self._began = self._last = time.monotonic()
        self._in_a_row = 0

    def after_event(self) -> float:
        """How long to pause. Call `resume` afterwards."""
        now = time.monotonic()
        waited, self._last = now - self._last > A_WAIT, now
        behind = self._in_a_row > BACKLOG
        self._in_a_row = 0 if waited else self._in_a_row + 1
        return PAUSE if waited and not behind and now > self._began + UNDER_WAY else 0

    def resume(self) -> None:
        self._last = time.monotonic()
