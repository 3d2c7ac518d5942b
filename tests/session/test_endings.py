"""What a turn's receipt claims, and what `neo -p` exits with."""

import pytest

from harness.script import Refuse, Say, call
from neo_tui.chat.format import format_receipt


def checklist(*states):
    items = [{"text": f"Step {n}", "status": state} for n, state in enumerate(states, 1)]
    return Say(call("workflow", items=items))


@pytest.mark.parametrize(
    ("typed", "states", "start"),
    [
        ("do it", ("pending", "pending"), "○ Unfinished · 0/2 steps"),
        ("/build", ("done", "running"), "○ Build unfinished · 1/2 steps"),
        ("/build", ("done", "failed"), "○ Build unfinished · 1/2 steps"),
        ("/build", ("skipped", "skipped"), "○ Build unfinished · 0/2 steps"),
        ("/build", ("done", "skipped"), "✓ Build · 1/2 steps"),
        ("/plan it", ("pending", "pending"), "✓ Plan · 2 steps planned"),
        ("/plan it", ("done", "pending"), "○ Plan unfinished · 1/2 steps"),
    ],
)
async def test_a_receipt_is_ticked_only_when_no_step_is_left(
    model, open_chat, typed, states, start
):
    model.script(checklist(*states), "That is all")
    driver = open_chat()
    await driver.say(typed)
    assert format_receipt(driver.receipt).startswith(start)


def test_a_script_fails_and_names_the_steps_that_were_left(model, neo):
    model.script(checklist("done", "pending"), "That is all")
    ran = neo("-p", "do it")
    assert ran.returncode == 1 and "Not done: Step 2" in ran.stderr


def test_a_script_fails_when_the_model_gives_no_answer(model, neo):
    model.script(Say("Looking", call("glob", pattern="*")), Say(), Say())
    ran = neo("-p", "do it")
    assert ran.returncode == 1 and "gave no answer" in ran.stderr


async def test_a_reply_that_lacks_the_call_it_announces_is_asked_for_again(model, open_chat):
    model.script(Say("I will look", stop="tool_use"), "Here is the answer")
    driver = open_chat()
    await driver.say("go")
    assert "no answer or tool call" in model.sent[0]
    assert driver.receipt.outcome == "completed"


@pytest.mark.parametrize("flag", ["--fail-on=critical", "--timeout=1m", "--allow=ls"])
def test_a_flag_that_a_background_run_would_escape_is_refused(model, neo, flag):
    ran = neo("-p", "/feature add a greeting", flag)
    assert ran.returncode == 2 and "does not apply to a background run" in ran.stderr
    assert neo("runs", "--json").stdout.strip() == "[]"


def test_a_script_fails_when_a_command_of_the_shell_does(model, neo):
    model.script("Hello", Refuse(400, message="No summary today"))
    neo("-p", "hi")
    ran = neo("-p", "/compact", "--continue")
    assert ran.returncode == 1 and ran.stderr.count("No summary today") == 1
