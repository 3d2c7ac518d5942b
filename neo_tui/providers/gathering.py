"""Read a stream on a task of its own, and hand on all the words that are at hand as one delta.

A delta passes through a dozen layers on its way to the screen, whatever its length.
"""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterable, Iterator
from itertools import groupby
from typing import Any

from neo_tui.agent.events import ArgumentsDelta, Delta, TextDelta, ThinkingDelta
from neo_tui.providers.pace import Pace

_WORDS = (TextDelta, ThinkingDelta)
_JOINABLE = (*_WORDS, ArgumentsDelta)


async def gathered(deltas: AsyncIterable[Delta]) -> AsyncGenerator[Delta, None]:
    """An error in the stream is raised after all that came before it."""
    at_hand: list[Delta] = []
    arrived = asyncio.Event()

    async def read() -> None:
        pace = Pace()
        try:
            async for delta in deltas:
                at_hand.append(delta)
                arrived.set()
                # Never at a tool call, which the next request is waiting for.
                if isinstance(delta, _WORDS) and (pause := pace.after_event()):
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
            for delta in _joined(taken):
                yield delta
        reader.result()
    finally:
        if reader.cancel():
            await asyncio.gather(reader, return_exceptions=True)
        elif not reader.cancelled():
            reader.exception()  # Nobody is left to be told of it.


def _joined(deltas: list[Any]) -> Iterator[Delta]:
    for kind, run in groupby(deltas, type):
        alike = list(run)
        yield from [kind("".join(each.text for each in alike))] if kind in _JOINABLE else alike
