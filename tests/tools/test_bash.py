import asyncio

import pytest

from harness.shared_node import wait_for_job
from neo_tui.tools.bash import BashTool, JobsTool
from neo_tui.tools.tool import ToolError


@pytest.fixture
def bash(use, workspace):
    return lambda command, **more: use(BashTool(workspace), command=command, **more)


@pytest.fixture
def jobs(use, workspace):
    return lambda **arguments: use(JobsTool(workspace), **arguments)


async def test_success_gives_only_the_output(repo, bash):
    output = await bash("pwd -P")
    assert (output.text, output.summary, output.failed) == (str(repo.path), "exit 0", False)


async def test_failure_gives_both_streams_in_order_and_the_status(bash):
    output = await bash("echo a; echo b >&2; echo c; exit 3")
    assert (output.text, output.summary, output.failed) == ("a\nb\nc\n[exit 3]", "exit 3", True)


@pytest.mark.parametrize("redirect", ["", "> /dev/null 2>&1"])
async def test_an_ampersand_returns_and_points_to_background(bash, eventually, has_ended, redirect):
    output = await bash(f"sleep 600 {redirect} & echo $!")
    pid, note = output.text.split("\n")
    assert "set background" in note
    assert not output.failed
    await eventually(lambda: has_ended(int(pid)))


async def test_children_that_have_finished_are_not_reported(bash):
    assert (await bash("cat <(echo a)")).text == "a"


async def test_endless_output_times_out_in_bounds(bash):
    output = await bash("yes", timeout=1)
    assert (output.summary, output.failed) == ("timed out after 1s", True)
    assert len(output.text) < 6_001_000


def test_only_a_foreground_command_that_reads_runs_beside_others(workspace):
    tool = BashTool(workspace)
    assert tool.only_reads(tool.parse({"command": "ls"}))
    assert not tool.only_reads(tool.parse({"command": "rm a"}))
    assert not tool.only_reads(tool.parse({"command": "ls", "background": True}))


async def test_a_job_gives_its_output_once(workspace, bash, jobs):
    assert (await bash("echo ready; exit 2", background=True)).summary == "job 1"
    await workspace.call_async(wait_for_job, workspace, 1, 60)
    assert (await jobs(id=1)).text == "Job 1 (exit 2): echo ready; exit 2\nready"
    assert (await jobs(id=1)).text.endswith("[No new output.]")


async def test_a_word_is_not_divided_between_two_reads_of_a_job(repo, workspace, bash, jobs):
    repo.write({"first": "ready be", "second": "gun"})
    await bash("cat first; until [ -e go ]; do sleep 0.05; done; cat second", background=True)
    async with asyncio.timeout(30):
        while "ready" not in (first := (await jobs(id=1)).text):
            await asyncio.sleep(0.01)
    repo.write({"go": ""})
    await workspace.call_async(wait_for_job, workspace, 1, 60)
    assert first.endswith("\nready") and (await jobs(id=1)).text.endswith("\nbegun")


async def test_stopping_a_job_lets_it_clean_up(repo, bash, jobs, eventually):
    await bash("trap 'echo bye; exit' TERM; : > up; while :; do sleep 0.05; done", background=True)
    await eventually((repo.path / "up").exists)
    assert (await jobs()).text.startswith("Job 1 (running)")
    output = await jobs(id=1, stop=True)
    assert output.summary == "stopped"
    assert output.text.endswith("\nbye")


@pytest.mark.parametrize("arguments", [{"id": 7}, {"stop": True}])
async def test_a_wrong_id_lists_the_jobs(jobs, arguments):
    with pytest.raises(ToolError, match="There are no jobs"):
        await jobs(**arguments)


async def test_a_wait_ends_with_the_job(bash, jobs):
    await bash("sleep 0.1; echo over", background=True)
    assert (await jobs(id=1, wait=60)).text == "Job 1 (exit 0): sleep 0.1; echo over\nover"


async def test_a_wait_ends_at_a_match_and_leaves_the_job_running(bash, jobs):
    await bash("printf 'a\\n\\033[1mon'; sleep 0.3; echo ' port 80'; sleep 600", background=True)
    output = await jobs(id=1, until=r"^on port \d+$")
    assert output.summary == "running"
    assert output.text.endswith("\na\non port 80\n[until matched.]")


@pytest.mark.parametrize("until", ["", "absent", "(a+)+b"])
async def test_a_wait_that_runs_out_leaves_the_job_running(bash, jobs, until):
    await bash(f"echo {'a' * 60}; sleep 600", background=True)
    output = await jobs(id=1, wait=0.4, until=until)
    assert output.summary == "running" and "[Waited" in output.text


async def test_an_interrupted_wait_leaves_the_job_running(bash, jobs):
    await bash("sleep 600", background=True)
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(jobs(id=1, wait=600), 0.1)
    assert (await jobs(id=1)).summary == "running"


async def test_a_broken_pattern_is_named(bash, jobs):
    await bash("sleep 600", background=True)
    with pytest.raises(ToolError, match="until is not a regular expression"):
        await jobs(id=1, until="(")
