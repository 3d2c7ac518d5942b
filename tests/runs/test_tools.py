"""A chat's `dispatch` and `runs` tools, and the news of a run's end."""

import json

import pytest

from harness.driver import until
from harness.runs import finish, stalled
from harness.script import Say, call
from neo_tui import api
from neo_tui.runs.store import list_runs, list_unreported_runs, mark_reported
from neo_tui.session.entries import ModelNotification


@pytest.fixture
def driver(open_chat, runs):
    return open_chat()


def chat_says(model, *lines):
    """Every run finishes at once."""
    lines = list(lines)
    is_run = lambda request: "finish" in [tool["name"] for tool in request["tools"]]  # noqa: E731
    model.otherwise = lambda request: finish("Limited") if is_run(request) else lines.pop(0)


def dispatching(**more):
    return Say(call("dispatch", **{"name": "developer", "prompt": "Do the plan", **more}))


@pytest.mark.slow
async def test_a_local_run_starts_unasked_and_sees_the_conversation(driver, model, runs):
    chat_says(model, Say("Plan: use a token bucket"), dispatching(), Say("Started"))
    await driver.say("How would you limit the rate?")
    await driver.say("Hand that off")
    await until(lambda: list_runs(runs.db, statuses=["completed"]), 60)

    assert driver.questions == []
    assert len(json.dumps(model.requests[0], separators=(",", ":"))) < 10_000
    assert any("Assistant: Plan: use a token bucket" in str(r["messages"]) for r in model.requests)
    (run,) = list_runs(runs.db)
    assert run.chat_id == driver.id
    chat_says(model, Say(call("runs"), call("runs", id=run.id)), Say("It is done"))
    await driver.say("Well?")
    assert "developer completed" in model.sent[0] and "Limited" in model.sent[1]


@pytest.mark.parametrize(
    ("arguments", "read_only", "cap", "reason"),
    [
        ({"push": True}, False, float("inf"), "push"),
        ({}, True, float("inf"), "read-only"),
        ({}, False, 50, "outside this budget"),
    ],
)
async def test_a_run_that_reaches_further_asks(
    open_chat, model, runs, arguments, read_only, cap, reason
):
    driver = open_chat(budget_usd=cap)
    driver.chat.read_only = read_only
    chat_says(model, dispatching(**arguments), Say("Very well"))
    await driver.say("Go")
    assert reason in driver.questions[0].note and "Do the plan" in driver.questions[0].command
    assert list_runs(runs.db) == []


def test_an_ended_run_is_unreported_until_it_is_marked(runs, model, repo):
    model.script(finish())
    run = api.wait(api.dispatch(api.Order("developer", "x", chat_id="abc"), repo.path).id)
    assert (
        list_unreported_runs(runs.db, "abc") == [run]
        and list_unreported_runs(runs.db, "other") == []
    )
    mark_reported(runs.db, run.id)
    assert list_unreported_runs(runs.db, "abc") == []


async def test_news_in_mid_turn_goes_with_the_next_message_also_after_a_resume(open_chat, model):
    model.script(stalled(Say(call("glob", pattern="*"))), "Done", "Heard", "Again")
    first = open_chat()
    await first.chat.submit("Look")
    await until(model.stalled.is_set)
    first.chat.session.record(ModelNotification("Run 1 is over"))
    model.release.set()
    await first.chat.idle()
    assert "Run 1" not in str(model.requests) and not first.results[0].failed
    id = first.id
    first.chat.switch_to(None)

    second = open_chat(id)
    await second.say("And?")
    await second.say("So?")
    assert "Run 1 is over" in str(model.requests[2]["messages"][-1])
    assert str(model.requests[3]).count("Run 1 is over") == 1
