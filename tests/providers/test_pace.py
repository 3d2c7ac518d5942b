import asyncio
from types import SimpleNamespace

import pytest

from neo_tui.providers import coalesce


@pytest.fixture
def pauses(monkeypatch):
    """For events that come in bursts after a `wait`, each taking `work` seconds to handle."""
    clock = SimpleNamespace(now=0, monotonic=lambda: clock.now)
    monkeypatch.setattr(coalesce, "time", clock)

    async def count(bursts, size, wait, work=0):
        paced, paused = coalesce.ReadPacer(), 0
        for _ in range(bursts):
            await asyncio.sleep(0)
            clock.now += wait
            for _ in range(size):
                clock.now += work
                if paced.after_event():
                    paused += 1
                    await asyncio.sleep(0)
                    paced.resume()
        return paused

    return count


async def test_only_a_slow_stream_that_is_under_way_is_paused(pauses):
    assert await pauses(20, size=1, wait=0.01) == 0
    assert await pauses(20, size=1, wait=1) == 20


async def test_a_reader_that_is_behind_never_pauses_however_slow_its_machine(pauses):
    assert await pauses(20, size=coalesce.BACKLOG_EVENTS * 2, wait=0, work=0.01) == 0
