import asyncio

import pytest

from harness.driver import until
from harness.script import Call, Say, Think, call
from neo_tui.agent.events import TextDelta, ThinkingDelta, ToolExecutionStarted, TurnEnded
from neo_tui.agent.history import INTERRUPTED_CALL_TEXT, History
from neo_tui.agent.loop import Agent
from neo_tui.agent.messages import Prompt, Reply, ToolResult, text_block
from neo_tui.providers.anthropic import AnthropicProvider
from neo_tui.providers.connection import ProviderConnection
from neo_tui.providers.models import Model


class Latch:
    """A tool whose calls each wait until the test lets them finish."""

    def __init__(self, reads, running):
        self.reads, self.running = reads, running

    def only_reads(self, call):
        return self.reads

    async def __call__(self, call):
        name = call.arguments["name"]
        self.running[name] = asyncio.Event()
        try:
            await self.running[name].wait()
        finally:
            del self.running[name]
        return ToolResult(call.id, call.name, name)


class Turn:
    def __init__(self, connection):
        self.running, self.events, self.pending = {}, [], []
        self.history = History([Prompt([text_block("go")])])
        tools = {"read": Latch(True, self.running), "write": Latch(False, self.running)}
        provider = AnthropicProvider(connection, Model.named("opus"))
        self.agent = Agent(provider, "system", [], tools, self._take_pending)

    async def run(self):
        async for event in self.agent.run(self.history):
            self.events.append(event)
        return self.events[-1]

    async def finish(self, name, while_running):
        await until(lambda: sorted(self.running) == while_running)
        self.running[name].set()

    def _take_pending(self):
        taken, self.pending = self.pending, []
        return taken


@pytest.fixture
async def turn(model):
    connection = ProviderConnection(model.url)
    yield Turn(connection)
    await connection.close()


async def test_thinking_and_text_stream_before_the_whole_reply(model, turn):
    model.script(Say(Think("Hm."), "Hello", piece=3))
    await turn.run()
    _, thought, *deltas, reply, stopped = turn.events
    assert (thought, stopped) == (ThinkingDelta("Hm."), TurnEnded("completed"))
    assert deltas in ([TextDelta("Hel"), TextDelta("lo")], [TextDelta("Hello")])
    assert reply.text == "Hello"


async def test_reads_run_together_and_writes_alone_and_results_keep_their_order(model, turn):
    tools = {"a": "read", "b": "read", "c": "write", "d": "write", "e": "read"}
    model.script(Say(*(call(tool, name=name) for name, tool in tools.items())), "Done")
    running = asyncio.create_task(turn.run())
    await turn.finish("b", while_running=["a", "b"])
    for name in "acde":
        await turn.finish(name, while_running=[name])
    await running
    assert [e.text for e in turn.events if isinstance(e, ToolResult)] == list("bacde")
    assert model.sent == list("abcde")


async def test_a_reply_is_yielded_before_its_calls_start(model, turn):
    model.script(Say(call("missing")), "Done")
    await turn.run()
    kinds = [type(event) for event in turn.events]
    assert kinds.index(Reply) < kinds.index(ToolExecutionStarted) < kinds.index(ToolResult)
    assert "There is no tool 'missing'" in model.sent[0]


async def test_cancelling_ends_the_running_calls_and_leaves_a_valid_history(model, turn):
    model.script(Say(call("read", name="a"), call("read", name="b"), call("write", name="c")), "Hi")
    running = asyncio.create_task(turn.run())
    await turn.finish("a", while_running=["a", "b"])
    await until(lambda: isinstance(turn.events[-1], ToolResult))
    running.cancel()
    await asyncio.wait([running])
    assert turn.running == {}
    await turn.run()
    assert model.sent == ["a", INTERRUPTED_CALL_TEXT, INTERRUPTED_CALL_TEXT]


async def test_pending_messages_join_at_the_next_tool_boundary(model, turn):
    model.script(Say(call("write", name="a")), "Done")
    running = asyncio.create_task(turn.run())
    await until(lambda: turn.running)
    turn.pending.append(Prompt([text_block("and also")]))
    await turn.finish("a", while_running=["a"])
    await running
    assert model.sent == ["a", "and also"]


@pytest.mark.parametrize(
    ("stop", "outcome"),
    [
        ("end_turn", "completed"),
        ("stop_sequence", "completed"),
        ("some_future_reason", "failed"),
        ("max_tokens", "truncated"),
        ("model_context_window_exceeded", "truncated"),
        ("refusal", "refused"),
        ("schema_enforcement_failed", "failed"),
    ],
)
async def test_each_stop_reason_has_its_outcome(model, turn, stop, outcome):
    model.script(Say("Words", stop=stop))
    assert (await turn.run()).outcome == outcome


async def test_a_paused_turn_is_sent_again(model, turn):
    model.script(Say("First", stop="pause_turn"), "Second")
    assert await turn.run() == TurnEnded("completed")
    assert model.requests[1]["messages"][-1]["role"] == "assistant"


@pytest.mark.parametrize("stop", ["refusal", "schema_enforcement_failed"])
async def test_the_calls_of_a_reply_that_was_stopped_do_not_run(model, turn, stop):
    model.script(Say(call("write", name="a"), stop=stop))
    await turn.run()
    assert turn.events[-2].text.startswith("Not run.")


@pytest.mark.parametrize(
    "reply",
    [
        Say(Call("write", '{"name": "a')),
        Say(Call("write", '["a"]')),
        Say(Call("write", "{}"), stop="max_tokens"),
    ],
)
async def test_a_call_with_broken_or_cut_arguments_is_answered_and_not_run(model, turn, reply):
    model.script(reply, "Sorry")
    assert await turn.run() == TurnEnded("completed")
    assert model.sent[0].startswith("Not run: the arguments were cut short")
