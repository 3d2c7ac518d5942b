import asyncio
import os
import signal
import subprocess
import sys
import tracemalloc

import psutil
import pytest

from harness.shared_node import wait_for_job
from neo_tui.config.paths import Project
from neo_tui.tools.process import OutputBuffer
from neo_tui.tools.tool import ToolError
from neo_tui.tools.workspace import Workspace

STUBBORN = "trap '' TERM; sleep 600 & echo $! > pid.new; mv pid.new pid; wait"


@pytest.fixture
def grandchild(repo, eventually):
    async def grandchild():
        await eventually((repo.path / "pid").exists)
        return int(repo.read("pid"))

    return grandchild


@pytest.mark.parametrize("name", ["a.py", "../README.md", "~/notes", "/etc", "./~", "./~$a.docx"])
def test_a_path_is_shown_as_it_can_be_given(repo, name):
    repo.write({"src/a.py": ""})
    workspace = Workspace(Project.at(repo.path / "src"))
    assert workspace.resolve(workspace.relative(workspace.resolve(name))) == workspace.resolve(name)
    assert workspace.relative(workspace.resolve("../src/a.py")) == "a.py"


async def test_a_command_has_no_terminal_and_no_input(workspace):
    result = await workspace.run("cat; test -t 1 || (: < /dev/tty) 2> /dev/null || echo none", 60)
    assert (result.output, result.status) == ("none", 0)


async def test_git_opens_no_editor(repo, workspace):
    repo.git("config", "core.editor", "sleep 600;")
    result = await workspace.run("git commit --allow-empty", 60)
    assert result.status == 1
    assert "empty commit message" in result.output


async def test_provider_keys_are_not_passed_on(workspace, monkeypatch):
    for name in ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "OPENAI_API_KEY", "GEMINI_API_KEY"):
        monkeypatch.setenv(name, "hush-hush")
    monkeypatch.setenv("SHOP_MODE", "hush-not")
    assert (await workspace.run("printenv | grep hush-", 60)).output == "SHOP_MODE=hush-not"


async def test_escapes_and_progress_bars_are_cleaned(workspace):
    shown = r"\033[31mred\033[0m\033]0;title\007\0\r\n10%%\r50%%\r100%%\ncaf\351"
    assert (await workspace.run(f"printf '{shown}'", 60)).output == "red\n100%\ncaf\ufffd"


async def test_a_150_mb_line_keeps_its_ends_in_little_memory(workspace):
    tracemalloc.start()
    line = "printf start; head -c 150000000 /dev/zero | tr '\\0' x; printf end"
    result = await workspace.run(line, 100)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert result.output.startswith("startx") and result.output.endswith("xend")
    assert "[149,970,008 bytes left out]" in result.output
    assert peak < 10_000_000


async def test_a_timeout_ends_the_whole_group(workspace, grandchild, eventually, has_ended):
    id = await workspace.start(STUBBORN)
    pid = await grandchild()
    assert await workspace.call_async(wait_for_job, workspace, id, 0.01) is None
    await eventually(lambda: has_ended(pid))


async def test_cancelling_ends_the_whole_group(workspace, grandchild, eventually, has_ended):
    task = asyncio.create_task(workspace.run(STUBBORN, 600))
    pid = await grandchild()
    while task.cancel():  # as from someone who leans on Esc
        await asyncio.sleep(0)
    assert task.cancelled()
    await eventually(lambda: has_ended(pid))


async def test_closing_ends_the_jobs(workspace, grandchild, eventually, has_ended):
    await workspace.start(STUBBORN)
    pid = await grandchild()
    await workspace.close()
    await eventually(lambda: has_ended(pid))


@pytest.mark.parametrize("death", [signal.SIGKILL, signal.SIGHUP])
async def test_commands_end_when_neo_dies(repo, grandchild, eventually, has_ended, death):
    program = (
        "import asyncio, pathlib, signal, sys\n"
        "from neo_tui.config.paths import Project\n"
        "from neo_tui.tools.workspace import Workspace\n"
        "signal.signal(signal.SIGHUP, signal.SIG_DFL)\n"
        "asyncio.run(Workspace(Project.at(pathlib.Path())).run(sys.argv[1], 600))"
    )
    argv = [sys.executable, "-c", program, STUBBORN]
    with subprocess.Popen(argv, cwd=repo.path, start_new_session=True) as neo:
        pid = await grandchild()
        # The watchdog starts just after the command.
        await eventually(lambda: len(psutil.Process(neo.pid).children()) == 2)
        os.killpg(neo.pid, death)
    await eventually(lambda: has_ended(pid))


async def test_commands_run_on_a_loop_off_the_main_thread(workspace):
    result = await asyncio.to_thread(asyncio.run, workspace.run("echo hi; kill -9 $$", 60))
    assert (result.output, result.status) == ("hi", 137)


async def test_commands_leave_no_descriptors_or_children(workspace):
    me = psutil.Process()
    descriptors, children = me.num_fds(), me.children()
    await asyncio.gather(*(workspace.run("echo hi", 60) for _ in range(10)))
    assert me.num_fds() <= descriptors
    assert set(me.children()) <= set(children)


@pytest.mark.parametrize(
    ("command", "message"), [("echo \0", "NUL"), (":" * 200_000, "in a file")], ids=["NUL", "long"]
)
async def test_a_command_that_cannot_be_passed_is_refused(workspace, command, message):
    with pytest.raises(ToolError, match=message):
        await workspace.run(command, 60)


async def test_a_command_of_the_users_takes_input_and_variables(workspace):
    result = await workspace.run("wc -c; echo $EVENT", 60, stdin=b"x" * 10**6, env={"EVENT": "end"})
    assert result.output.split() == ["1000000", "end"]


async def test_a_cancelled_command_leaves_its_output_with_the_caller(workspace, grandchild):
    output = OutputBuffer()
    task = asyncio.create_task(workspace.run(f"echo so far; {STUBBORN}", 600, output=output))
    await grandchild()
    task.cancel()
    await asyncio.wait([task])
    assert output.take() == "so far"
