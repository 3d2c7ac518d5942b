import asyncio
import itertools
import json
import subprocess
from functools import partial
from types import SimpleNamespace

import pytest

from harness.driver import until
from harness.script import Refuse, Say, call
from harness.terminal import NEO
from neo_tui.agent.events import TextDelta
from neo_tui.chat.events import CommandReply
from neo_tui.journal import spending
from neo_tui.session import budget

DIME = {"input_tokens": 0, "cache_read_input_tokens": 1_000, "output_tokens": 4_990}  # on opus


def spender(request):
    """A model that never finishes, and costs a dime a request if it is allowed that much."""
    usage = DIME | {"output_tokens": min(DIME["output_tokens"], request["max_tokens"])}
    return Say(call("glob", pattern=f"{len(request['messages'])}*"), usage=usage)


def spent(neo):
    return json.loads(neo("cost", "--json").stdout)["today"]


async def test_the_last_reply_is_shortened_to_what_is_left(model, open_chat, user_settings):
    user_settings("budget: {daily_usd: 0.32}")
    model.otherwise = spender
    driver = open_chat()
    await driver.say("go")
    limits = [request["max_tokens"] for request in model.requests]
    assert limits == sorted(limits, reverse=True) and limits[-1] < 4_990
    assert 0.27 < driver.status.spend.usd <= 0.32
    assert "could exceed today's budget of $0.32" in driver.receipt.reason
    assert driver.alerts == ["$0.29 of today's budget of $0.32 is spent."]


async def test_a_chat_offers_to_raise_the_cap_for_today(model, open_chat, user_settings, neo):
    user_settings("budget: {daily_usd: 0}")
    model.script("One", "Two")
    driver = open_chat()
    driver.answers.append(0)
    await driver.say("go")
    assert driver.questions[0].options[0] == "Raise it to $1.00 for today"
    assert (driver.receipt.outcome, neo("-p", "go").stdout) == ("completed", "Two\n")
    assert neo("logs", "--type", "budget", "--short").stdout == "budget.raised Raised to $1.00\n"


@pytest.mark.slow
def test_five_processes_racing_for_the_last_dollar_do_not_overspend(
    repo, model, neo, user_settings
):
    user_settings("budget: {daily_usd: 1}")
    model.otherwise = spender
    options = {"cwd": repo.path, "stdin": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    racers = [subprocess.Popen([NEO, "-p", "go"], **options) for _ in range(5)]
    assert [racer.wait() for racer in racers] == [1] * 5
    assert 0.9 < spent(neo)["usd"] <= 1
    assert spent(neo)["requests"] == len(model.requests)


def test_a_budget_for_one_turn_covers_its_subagents(model, neo):
    model.script(Say(call("agent", prompt="a"), call("agent", prompt="b"), usage=DIME))
    model.otherwise = spender
    done = neo("-p", "go", "--budget", "0.5", "--json")
    assert done.returncode == 1 and "could exceed the budget of $0.50" in done.stderr
    assert 0.4 < json.loads(done.stdout)["cost_usd"] <= 0.5


async def test_a_model_with_no_known_price_has_a_ceiling_too(model, open_chat, user_settings, neo):
    user_settings("budget: {daily_unpriced_requests: 3}")
    model.otherwise = spender
    driver = open_chat(model="local")
    await driver.say("go")
    assert len(model.requests) == 3 and "unknown price are used up" in driver.receipt.reason
    assert neo("cost", "--short").stdout == "$? today, $? in all\n"
    assert (
        "price of local is not known" in neo("--model", "local", "-p", "go", "--budget", 1).stderr
    )


async def test_an_interrupted_reply_is_paid_for_and_a_refused_request_is_not(model, open_chat):
    model.script(Refuse(529), Say("word " * 70, piece=350, fault="stall", after=1))
    driver = open_chat()
    await driver.chat.submit("go")
    await until(lambda: driver.events_of(TextDelta))
    driver.chat.interrupt()
    await driver.chat.idle()
    total = spending.total_cost(driver.chat.runtime.db)
    assert (total.requests, total.usd) == (1, pytest.approx(0.004 + 101 * 20e-6))
    assert driver.chat.runtime.ledger.balance().reserved_usd == 0


async def test_the_arguments_of_a_call_that_was_cut_off_are_paid_for(model, open_chat):
    write = call("write_file", path="big.txt", content="word " * 7_000)
    model.script(Say(write, piece=17_500, fault="end", after=2), Refuse(400))
    driver = open_chat()
    await driver.say("go")
    assert spending.total_cost(driver.chat.runtime.db).usd > 0.004 + 10_000 * 20e-6


async def test_a_call_that_the_server_held_back_is_paid_for_by_the_time_that_it_took(
    model, open_chat, monkeypatch
):
    clock = SimpleNamespace(monotonic=partial(next, itertools.count(step=180)))
    monkeypatch.setattr(budget, "time", clock)
    model.script(Say(call("write_file", path="a", content="b"), piece=1, fault="end", after=1))
    model.otherwise = lambda _: Refuse(400)
    driver = open_chat()
    await driver.say("go")
    assert spending.total_cost(driver.chat.runtime.db).usd == pytest.approx(
        0.004 + 18_000 * 20e-6, 0.01
    )


async def test_a_killed_processs_request_counts_at_its_worst(repo, model, open_chat, neo):
    model.script(Say("Never ends", fault="stall"), "Fine")
    with subprocess.Popen([NEO, "-p", "go"], cwd=repo.path, stdin=subprocess.DEVNULL) as killed:
        await asyncio.to_thread(model.stalled.wait, 30)
        killed.kill()
    await open_chat().say("go")
    assert spent(neo)["usd"] > 64_000 * 20e-6


@pytest.mark.parametrize(("patterns", "requests"), [("a", 6), ("ab", 12)])
async def test_a_model_that_repeats_itself_is_stopped(model, open_chat, patterns, requests):
    def again(request):
        return Say(call("glob", pattern=patterns[len(model.requests) % len(patterns)]))

    model.otherwise = again
    driver = open_chat()
    await driver.say("go")
    assert len(model.requests) == requests
    assert driver.receipt.reason == "Stopped: the model made the same calls 6 times running."


async def test_a_repeated_call_whose_output_varies_is_stopped_later(model, open_chat):
    model.otherwise = lambda request: Say(call("bash", command="echo x >> log; wc -l log"))
    await open_chat(yolo=True).say("go")
    assert len(model.requests) == 30


async def test_cost_is_shown_by_agent_model_and_repository(repo, home, model, open_chat, neo):
    model.script(
        Say(call("agent", name="reviewer", prompt="look"), usage=DIME),
        Say("Saw", usage=DIME),
        Say("Done", usage=DIME),
    )
    driver = open_chat()
    await driver.say("go")
    await driver.say("/cost")
    assert "| agent reviewer | $0.10 | $0.10 |" in driver.events_of(CommandReply)[0].text
    rows = [line.split() for line in neo("cost").stdout.splitlines()]
    for name in (["total"], ["model", "claude-opus-5-6"], ["repository", str(repo.path)]):
        assert [*name, "$0.30", "$0.30"] in rows
    assert neo("cost", "--short", "--repo", home).stdout == "$0.00 today, $0.00 in all\n"


def test_the_journal_lists_requests_calls_and_turns_and_can_be_followed(repo, model, neo):
    model.script(Say(call("read_file", path="missing")), "Oh", "Again")
    neo("-p", "go")
    logged = json.loads(neo("logs", "--json").stdout)
    assert [each["type"] for each in logged] == ["cost", "tool.failed", "cost", "turn.completed"]
    command = [NEO, "logs", "-f", "--last", "1", "--type", "turn", "--short"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as follower:
        try:
            assert follower.stdout.readline().startswith("turn.completed ✓ Done")
            neo("-p", "/plan")
            assert follower.stdout.readline().startswith("turn.completed ✓ Plan")
        finally:
            follower.kill()
