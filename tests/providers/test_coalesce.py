import asyncio
from contextlib import aclosing

import pytest

from neo_tui.agent.events import TextDelta, ThinkingDelta, ToolCallStarted
from neo_tui.providers import coalesce
from neo_tui.providers.coalesce import coalesce_deltas


async def stream(*steps):
    for step in steps:
        if isinstance(step, Exception):
            raise step
        if callable(step):
            await step()
        else:
            yield step


async def test_words_that_are_at_hand_come_as_one_delta_and_keep_their_order():
    thought, call = ThinkingDelta("Hm"), ToolCallStarted("bash")
    deltas = stream(thought, thought, *[TextDelta("ab")] * 1_000, call, call, TextDelta("c"))
    joined = [ThinkingDelta("HmHm"), TextDelta("ab" * 1_000), call, call, TextDelta("c")]
    assert [delta async for delta in coalesce_deltas(deltas)] == joined


async def test_an_error_comes_after_the_words_before_it():
    deltas = coalesce_deltas(stream(TextDelta("a"), OSError("cut")))
    assert await anext(deltas) == TextDelta("a")
    with pytest.raises(OSError, match="cut"):
        await anext(deltas)


async def test_words_are_not_held_for_more_and_the_reader_ends_with_its_consumer():
    tasks = asyncio.all_tasks()
    async with aclosing(coalesce_deltas(stream(TextDelta("a"), asyncio.Event().wait))) as deltas:
        assert await anext(deltas) == TextDelta("a")
    assert asyncio.all_tasks() == tasks


async def test_a_tool_call_is_never_paused(monkeypatch):
    asked = []
    monkeypatch.setattr(coalesce.ReadPacer, "after_event", lambda pace: asked.append(pace))
    deltas = stream(TextDelta("a"), ToolCallStarted("bash"))
    assert len([delta async for delta in coalesce_deltas(deltas)]) == 2 and len(asked) == 1
