"""What becomes of a sandboxed command that reaches its timeout."""

import asyncio

import pytest

from harness.driver import until
from harness.script import Say, call

pytestmark = pytest.mark.slow

WAIT = "until [ -e go ]; do sleep 0.02; done"


async def test_a_plain_command_goes_on_as_a_job_and_can_be_undone(
    bubblewrap, repo, chat, act, bash
):
    result = await bash(f"echo a > early; {WAIT}; rm README.md; echo finished", timeout=0.1)
    assert (result.summary, result.failed) == ("goes on as job 1", False)
    await until((repo.path / "early").exists)
    repo.write({"go": ""})
    result = await act(chat, "jobs", id=1, wait=60)
    assert result.summary == "exit 0" and result.text.endswith("\nfinished")
    assert not (repo.path / "README.md").exists()
    chat.answers.append(0)
    await chat.say("/undo")
    assert repo.read("README.md") == "# Shop\n"


async def test_later_commands_do_not_overtake_it(bubblewrap, repo, model, chat):
    slow, later = (
        call("bash", command=f"{WAIT}; touch a", timeout=0.1),
        call("bash", command="touch b"),
    )
    model.script(Say(slow, later, call("jobs", id=1, stop=True)), "Done")
    await chat.say("Go")
    assert model.sent[1].startswith("Not run, since an earlier command")
    assert model.sent[2].startswith("Job 1 (stopped)")
    assert not (repo.path / "b").exists()


@pytest.mark.parametrize("need", ["git", "port:5432", "outside"])
async def test_a_command_with_needs_is_ended(bubblewrap, chat, bash, need):
    result = await bash(WAIT, answer=0, timeout=0.1, needs=[need])
    assert result.summary.startswith("timed out") and not chat.chat.runtime.workspace.jobs


async def test_a_command_after_which_neo_checks_git_is_ended(landlock, chat, bash):
    chat.chat.runtime.approvals.gate.allow(["sandbox:landlock"])
    assert (await bash(f"{WAIT}; touch a", timeout=0.1)).summary.startswith("timed out")


async def test_the_command_of_an_agent_without_the_jobs_tool_is_ended(bubblewrap, model, chat):
    slow = Say(call("bash", command=WAIT, timeout=0.1))
    model.script(Say(call("agent", prompt="Look")), slow, "Seen", "Done")
    await chat.say("Go")
    assert "was ended" in str(model.requests[2]["messages"][-1])


async def test_an_interrupted_command_is_ended(bubblewrap, repo, model, chat):
    model.script(Say(call("bash", command=f"touch up; {WAIT}")))
    turn = asyncio.create_task(chat.say("Go"))
    await until((repo.path / "up").exists)
    chat.chat.interrupt()
    await turn
    workspace = chat.chat.runtime.workspace
    assert not workspace.jobs and not workspace._running
