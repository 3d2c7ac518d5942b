import asyncio
from contextlib import aclosing

import pytest

from neo_tui.agent.events import CallForming, TextDelta, ThinkingDelta
from neo_tui.providers import gathering
from neo_tui.providers.gathering import gathered


async def stream(*steps):
    for step in steps:
        if isinstance(step, Exception):
            raise step
        if callable(step):
            await step()
        else:
            yield step


async def test_words_that_are_at_hand_come_as_one_delta_and_keep_their_order():
    thought, call = ThinkingDelta("Hm"), CallForming("bash")
    deltas = stream(thought, thought, *[TextDelta("ab")] * 1_000, call, call, TextDelta("c"))
    joined = [ThinkingDelta("HmHm"), TextDelta("ab" * 1_000), call, call, TextDelta("c")]
    assert [delta async for delta in gathered(deltas)] == joined


async def test_an_error_comes_after_the_words_before_it():
    deltas = gathered(stream(TextDelta("a"), OSError("cut")))
    assert await anext(deltas) == TextDelta("a")
    with pytest.raises(OSError, match="cut"):
        await anext(deltas)


async def test_words_are_not_held_for_more_and_the_reader_ends_with_its_consumer():
    tasks = asyncio.all_tasks()
    async with aclosing(gathered(stream(TextDelta("a"), asyncio.Event().wait))) as deltas:
        assert await anext(deltas) == TextDelta("a")
    assert asyncio.all_tasks() == tasks


async def test_a_tool_call_is_never_paused(monkeypatch):
    asked = []
    monkeypatch.setattr(gathering.Pace, "after_event", lambda pace: asked.append(pace))
    deltas = stream(TextDelta("a"), CallForming("bash"))
    assert len([delta async for delta in gathered(deltas)]) == 2 and len(asked) == 1
