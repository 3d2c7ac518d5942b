"""A `!command` runs in the user's own shell."""

import os
import shutil

import pytest

from neo_tui.chat import user_shell
from neo_tui.session.entries import UserShellCommand

STARTUP_FILES = {"bash": ".bashrc", "zsh": ".zshrc", "fish": ".config/fish/config.fish"}


@pytest.fixture(params=STARTUP_FILES)
def run(request, home, monkeypatch, open_chat):
    """Run a `!command` in each shell, after a startup file that only an interactive one reads."""
    if not (shell := shutil.which(name := request.param)):
        (pytest.fail if os.getenv("CI") else pytest.skip)(f"{name} is not installed")
    monkeypatch.setenv("SHELL", shell)
    # Or fish would start a job that reads every manual page.
    (home / ".local/share/fish/generated_completions").mkdir(parents=True)

    async def run(startup, command):
        guard = "status is-interactive; or return" if name == "fish" else "[[ $- = *i* ]] || return"
        (path := home / STARTUP_FILES[name]).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"{guard}\n{startup}\n")
        driver = open_chat()
        await driver.say(f"!{command}")
        (ran,) = driver.events_of(UserShellCommand)
        assert ran.command == command
        return ran.output, ran.status

    return run


async def test_an_alias_works_and_the_startup_prints_nothing(run):
    startup = "echo Welcome; echo Warning >&2; read answer; alias greet='echo hello'"
    assert await run(startup, "greet 'you!' >&2; exit 3") == ("hello you!", 3)


async def test_the_startup_changes_neither_the_folder_the_programs_nor_the_pager(run, repo, home):
    (home / "git").write_text("#!/bin/sh\necho another git\n")
    (home / "git").chmod(0o755)
    startup = f'cd /; export PATH="{home}:$PATH" GIT_PAGER=less'
    output, _ = await run(startup, "pwd; git var GIT_PAGER")
    assert output.splitlines() == [str(repo.path), "cat"]


async def test_a_startup_that_becomes_another_program_does_not_swallow_the_command(run):
    output, status = await run("exec true", "echo ran")
    assert output.startswith("[Run without your aliases") and output.endswith("return.]\nran")
    assert status == 0


async def test_a_startup_that_hangs_is_given_up(run, monkeypatch):
    monkeypatch.setattr(user_shell, "STARTUP_SECONDS", 0.1)
    output, status = await run("sleep 600", "echo ran")
    assert output.endswith("took over 0.1 seconds.]\nran") and status == 0


async def test_a_command_has_no_terminal_to_wait_for(run):
    assert await run("", "cat; sh -c 'true < /dev/tty' 2> /dev/null || echo none") == ("none", 0)
