import pytest

from harness.script import Say, call

WAIT = "until [ -e go ]; do sleep 0.02; done"
READ = call("glob", pattern="README.md")


async def test_a_jobs_end_is_told_once_with_the_next_result(repo, model, open_chat):
    model.script(Say(call("bash", command=f"{WAIT}; exit 3", background=True)), "Started")
    driver = open_chat(yolo=True)
    await driver.say("go")
    repo.write({"go": ""})
    await driver.chat.runtime.workspace.jobs[1].process.ended()
    model.script(Say(READ, call("glob", pattern="*.md")), Say(call("glob", pattern="R*")), "Done")
    await driver.say("more")
    assert sum("[Job 1 (exit 3)" in result.text for result in driver.results[:-1]) == 1
    assert driver.results[-1].text == "README.md"


async def test_an_end_that_jobs_reports_is_not_told_again(model, open_chat):
    start = call("bash", command="sleep 60", background=True)
    model.script(Say(start), Say(call("jobs", id=1, stop=True), READ), "Done")
    await open_chat(yolo=True).say("go")
    assert model.sent == ["Job 1 (stopped): sleep 60\n[No new output.]", "README.md"]


@pytest.mark.slow
async def test_asking_about_a_running_job_is_stopped_only_at_last(model, open_chat):
    model.script(Say(call("bash", command=WAIT, background=True)))
    model.otherwise = lambda request: Say(call("jobs", id=1))
    driver = open_chat(yolo=True)
    await driver.say("go")
    assert driver.receipt.reason == "Stopped: the model made the same calls 200 times running."


async def test_a_model_that_repeats_itself_is_warned_once_before_it_is_stopped(model, open_chat):
    model.otherwise = lambda request: Say(call("glob", pattern="a"))
    await open_chat().say("go")
    warned = ["will be stopped" in str(request["messages"][-1]) for request in model.requests]
    assert warned == [False, False, False, False, True, False]
