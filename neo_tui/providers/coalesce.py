"""Join neighbouring deltas of a stream, since each costs the same to handle whatever its length.

Each delta passes through a dozen layers on its way to the screen.
"""

import asyncio
import time
from collections.abc import AsyncGenerator, AsyncIterable, Iterator
from itertools import groupby
from typing import Any

from neo_tui.agent.events import ArgumentsDelta, Delta, TextDelta, ThinkingDelta

UNPACED_SECONDS = 0.3  # seconds: a short reply, and the first words of any, are never held up
MIN_WAIT_SECONDS = 0.001
PAUSE_SECONDS = 0.06  # less than a frame of the screen
BACKLOG_EVENTS = 100  # events with no wait between them: the reader is behind, not ahead

_TEXT_DELTAS = (TextDelta, ThinkingDelta)
_JOINABLE = (*_TEXT_DELTAS, ArgumentsDelta)


class ReadPacer:
    def __init__(self) -> None:
        self._began = time.monotonic()
        self._in_a_row = 0
        self.resume()

    def after_event(self) -> float:
        """Return how many seconds to pause. Call `resume` after a pause."""
        self._in_a_row += 1
        # The clock alone would take a busy machine, or the screen's turn, for a slow server.
        if (read_from := self._read_from) is None:
            return 0
        self.resume()
        if (now := time.monotonic()) - read_from <= MIN_WAIT_SECONDS:
            return 0
        behind, self._in_a_row = self._in_a_row > BACKLOG_EVENTS, 0
        return PAUSE_SECONDS if not behind and now > self._began + UNPACED_SECONDS else 0

    def resume(self) -> None:
        """Time the next read, which begins when buffered events run out and the event loop runs."""
        self._read_from: float | None = None
        asyncio.get_running_loop().call_soon(self._note_reading)

    def _note_reading(self) -> None:
        self._read_from = time.monotonic()


async def coalesce_deltas(deltas: AsyncIterable[Delta]) -> AsyncGenerator[Delta, None]:
    """Yield the deltas, joining those that arrive together. An error is raised after them."""
    at_hand: list[Delta] = []
    arrived = asyncio.Event()

    async def read() -> None:
        pace = ReadPacer()
        try:
            async for delta in deltas:
                at_hand.append(delta)
                arrived.set()
                # Never at a tool call, which the next request is waiting for.
                if isinstance(delta, _TEXT_DELTAS) and (pause := pace.after_event()):
                    await asyncio.sleep(pause)
                    pace.resume()
        finally:
            arrived.set()

    reader = asyncio.create_task(read())
    try:
        while at_hand or not reader.done():
            await arrived.wait()
            arrived.clear()
            taken, at_hand[:] = at_hand[:], []
            for delta in _join_deltas(taken):
                yield delta
        reader.result()
    finally:
        if reader.cancel():
            await asyncio.gather(reader, return_exceptions=True)
        elif not reader.cancelled():
            reader.exception()  # Nobody is left to be told of it.


def _join_deltas(deltas: list[Any]) -> Iterator[Delta]:
    for kind, run in groupby(deltas, type):
        alike = list(run)
        yield from [kind("".join(each.text for each in alike))] if kind in _JOINABLE else alike
