"""When a run's agent may say that it has finished."""

import pytest

from harness.runs import finish
from harness.script import Say, call

FINISH = call("finish", status="completed", summary="All tests pass")


@pytest.mark.slow
def test_finish_waits_until_the_results_of_the_calls_beside_it_are_seen(runs, model):
    model.script(
        Say(call("bash", command="echo 3 failed; exit 1"), FINISH), finish("They fail", "failed")
    )
    run = runs.start_and_wait()
    assert (run.status, run.result["summary"]) == ("failed", "They fail")
    assert "3 failed" in model.sent[0] and "sent with other calls" in model.sent[1]


def test_a_run_does_not_complete_while_a_criterion_is_open(runs, model):
    tick = call("workflow", items=[{"text": "It greets", "status": "done"}])
    model.script(finish(), Say(tick, FINISH))
    run = runs.start_and_wait("--criteria", "It greets")
    assert "these steps are not done: It greets" in model.sent[0]
    assert (run.status, run.result["summary"]) == ("completed", "All tests pass")


@pytest.mark.slow
def test_an_agent_can_give_up_with_its_criteria_open(runs, model):
    model.script(finish("It cannot greet", "failed"))
    assert "gave up" in runs.start_and_wait("--criteria", "It greets").error
