import json

import pytest

from harness.driver import until
from harness.rules import extends
from harness.script import Refuse, Say, call
from neo_tui.chat.events import CommandReply
from neo_tui.session.entries import Compacted
from neo_tui.session.search import search

TOO_LONG = Refuse(
    400, "invalid_request_error", "prompt is too long: 210000 tokens > 200000 maximum"
)
NEARLY_FULL = {"input_tokens": 900_000}


def messages(request):
    return json.dumps(request["messages"])


async def test_the_checklist_plan_and_constraints_outlive_it_and_old_skills_do_not(
    repo, model, open_chat
):
    repo.write({".neo/skills/old/SKILL.md": "Body of the old skill"})
    steps = call("workflow", items=[{"text": "Migrate users", "status": "running"}])
    model.script(
        "Noted", Say(steps), "Plan: first the schema", Say("Chatter", usage=NEARLY_FULL),
        "Summary one", Say("More chatter", usage=NEARLY_FULL), "Summary two", "Done",
    )  # fmt: skip
    driver = open_chat()
    for typed in ("Never touch billing. $old", "/plan the move", "go on", "and on", "last"):
        await driver.say(typed)
    final = messages(model.requests[-1])
    for kept in (
        "Summary two",
        "Never touch billing.",
        "first the schema",
        "[running] Migrate users",
    ):
        assert kept in final
    assert "Body of the old skill" not in final and "hatter" not in final
    assert model.sent[-1] == "last"
    assert search(driver.chat.runtime.db, "summary") == []
    assert len(search(driver.chat.runtime.db, "chatter")) == 2


async def test_it_happens_in_mid_turn_and_the_turn_goes_on(model, open_chat):
    model.script(Say(call("glob", pattern="*"), usage=NEARLY_FULL), "The summary", "Built")
    driver = open_chat()
    await driver.say("/build the thing")
    assert extends(*model.requests[:2])
    assert model.sent[-1].startswith("Build it, and prove")
    assert driver.receipt.outcome == "completed"


async def test_a_history_over_the_window_is_summarised_from_an_extract(repo, model, open_chat):
    repo.write({"big.txt": "a line of filler text\n" * 1_500})

    def within_window(request):
        if len(messages(request)) > 30_000:
            return TOO_LONG
        return Say("Done" if request["tools"] else "The summary")

    model.script(Say(call("read_file", path="big.txt")))
    model.otherwise = within_window
    driver = open_chat()
    await driver.say("read it")
    assert [each.summary for each in driver.events_of(Compacted)] == ["The summary"]
    assert driver.receipt.outcome == "completed"


@pytest.mark.parametrize("failure", [Say(" "), Say("Half a summ", stop="max_tokens"), Refuse(400)])
async def test_a_failed_summary_leaves_the_history_as_it_was(model, open_chat, failure):
    model.script(Say("One", usage=NEARLY_FULL), failure, "Two")
    driver = open_chat()
    await driver.say("one")
    await driver.say("two")
    assert driver.events_of(Compacted) == []
    assert extends(model.requests[0], model.requests[2]) and model.sent == ["two"]
    assert any("the history is as it was" in alert for alert in driver.alerts)


async def test_it_stops_after_two_tries_and_names_what_fills_the_window(model, open_chat):
    model.script("One", TOO_LONG, "Summary", TOO_LONG, "Summary", TOO_LONG)
    driver = open_chat()
    await driver.say("one")
    await driver.say("two")
    assert len(driver.events_of(Compacted)) == 2
    assert "does not fit the model's window" in driver.receipt.reason
    assert "tool definitions" in driver.receipt.reason


@pytest.mark.parametrize(
    ("history", "settings"),
    [(1_000, ""), (60_000, "context_window: 100000"), (95_000, "context_window: 100000")],
)
async def test_a_message_that_no_summary_makes_room_for_costs_nothing_and_is_taken_back(
    model, open_chat, user_settings, history, settings
):
    user_settings(settings)
    model.script(Say("One", usage={"input_tokens": history}), TOO_LONG)
    driver = open_chat()
    await driver.say("one")
    await driver.say("word " * 100_000)
    assert "does not fit the model's window" in driver.receipt.reason
    assert "your messages" in driver.receipt.reason
    assert (driver.events_of(Compacted), driver.receipt.spend.usd) == ([], 0)
    model.otherwise = lambda _: Say("Fine")
    await driver.say("something smaller")
    assert driver.receipt.outcome == "completed"
    assert not any("word word" in messages(request) for request in model.requests[2:])


async def test_a_first_message_that_does_not_fit_leaves_the_session_usable(model, open_chat):
    model.script(TOO_LONG, "Fine")
    driver = open_chat()
    await driver.say("word " * 100_000)
    await driver.say("something smaller")
    assert model.sent == ["something smaller"]


async def test_the_command_takes_a_focus_and_text_typed_meanwhile_follows(model, open_chat):
    model.script("One", Say("The summary", fault="stall"), "Two", "Three")
    driver = open_chat()
    await driver.say("one")
    await driver.chat.submit("/compact the schema")
    await until(model.stalled.is_set)
    assert model.sent[-1].endswith("focus on: the schema")
    await driver.chat.submit("typed meanwhile")
    model.release.set()
    await driver.chat.idle()
    assert "The summary" in model.sent[0] and model.sent[1] == "typed meanwhile"
    await driver.chat.close()
    await open_chat(driver.id).say("three")
    assert extends(*model.requests[2:])


async def test_the_gauge_and_the_breakdown_follow_the_servers_count(model, open_chat):
    usage = {"input_tokens": 20_000, "cache_read_input_tokens": 100_000, "output_tokens": 0}
    model.script(Say(call("read_file", path="README.md")), Say("Read", usage=usage))
    driver = open_chat()
    await driver.chat.warm_up()
    await driver.say("one")
    await driver.say("/context")
    assert driver.status.context == 12
    text = driver.events_of(CommandReply)[-1].text
    assert "120k tokens of 1M (12%)" in text and "read_file output" in text
