import os
import shutil
import sys
from contextlib import closing

import pytest

from neo_tui.config.paths import Project
from neo_tui.safety.sandbox import bubblewrap as bubblewrap_module
from neo_tui.safety.sandbox import probe
from neo_tui.safety.sandbox.bubblewrap import Bubblewrap
from neo_tui.safety.sandbox.landlock import BasicLandlock, Landlock

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="bubblewrap is for Linux")

BLOCKED = "echo 'bwrap: setting up uid map: Permission denied' >&2; exit 1"


@pytest.fixture
def programs(tmp_path, monkeypatch):
    """A PATH with no bubblewrap on it."""
    (folder := tmp_path / "bin").mkdir()
    for name in ("bash", "env", "git", "ls", "touch", "nsenter"):
        (folder / name).symlink_to(shutil.which(name) or shutil.which("true"))
    monkeypatch.setenv("PATH", str(folder))
    return folder


def plant(folder, script):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "bwrap").write_text(f"#!{shutil.which('bash')}\n{script}")
    (folder / "bwrap").chmod(0o755)


async def test_with_no_sandbox_commands_ask_and_the_remedy_is_named(
    programs, monkeypatch, bash, chat
):
    monkeypatch.setattr(probe, "BACKENDS", (Bubblewrap,))
    state = await chat.chat.runtime.workspace.sandbox.state()
    assert state.name == ""
    assert state.problem.startswith("bubblewrap is not installed: run `")
    assert (await bash("ls")).text == "README.md"
    assert "declined" in (await bash("touch a")).text
    chat.chat.runtime.approvals.gate.allow(["touch"])
    assert not (await bash("touch a")).failed
    assert len(chat.questions) == 1


def test_a_blocked_bubblewrap_is_not_used(programs, monkeypatch):
    plant(programs, BLOCKED)
    monkeypatch.setattr(probe, "BACKENDS", (Bubblewrap,))
    state = probe.probe()
    assert state.name == "" and "bubblewrap" in state.problem and "run `" in state.problem


def test_under_apparmor_the_remedy_is_a_profile_for_bubblewrap_alone(
    programs, monkeypatch, tmp_path
):
    plant(programs, BLOCKED)
    (tmp_path / "kernel").mkdir()
    (tmp_path / "kernel/apparmor_restrict_unprivileged_userns").write_text("1\n")
    monkeypatch.setattr(bubblewrap_module, "SYSCTLS", tmp_path)
    monkeypatch.setattr(bubblewrap_module, "_CONTAINER_MARKS", ())
    remedy = probe.probe().fault.remedy
    assert f"profile bwrap {programs}/bwrap flags=(unconfined) {{ userns, }}" in remedy
    assert remedy.endswith("apparmor_parser -r /etc/apparmor.d/bwrap")


@pytest.mark.parametrize(
    ("kind", "failing"),
    [
        (Bubblewrap, []),
        (Landlock, []),
        (BasicLandlock, ["terminals", "own servers", "Unix sockets"]),
    ],
)
def test_the_trial_finds_what_each_back_end_cannot_do(use_backend, kind, failing):
    use_backend(kind)
    with closing(kind()) as backend:
        tried = probe.try_abilities(backend)
    assert [name for name, works in tried.items() if not works] == failing


def test_the_trial_notices_an_open_port(landlock):
    class Sieve(Landlock):
        def prefix(self, policy, proxy_port):
            return []

    assert not probe.try_abilities(Sieve())["keeping your ports closed"]


def test_a_back_end_that_confines_nothing_is_not_believed(monkeypatch):
    class Sieve(Landlock):
        def prefix(self, policy, proxy_port):
            return []

    monkeypatch.setattr(probe, "BACKENDS", (Sieve,))
    state = probe.probe()
    assert state.name == "" and "let a command write" in state.problem


def test_a_bubblewrap_in_the_workspace_is_never_run(bubblewrap, repo, monkeypatch):
    plant(repo.path / ".venv/bin", f": > {repo.path}/ran")
    monkeypatch.setenv("PATH", f"{repo.path}/.venv/bin:{os.environ['PATH']}")
    Project.at(repo.path)
    assert probe.probe().name == "bubblewrap"
    assert not (repo.path / "ran").exists()


async def test_landlock_stands_in_and_takes_one_yes_for_writing_turns(
    landlock, programs, monkeypatch, bash, act, chat, home
):
    plant(programs, BLOCKED)
    monkeypatch.setattr(probe, "BACKENDS", (Bubblewrap, Landlock))
    state = await chat.chat.runtime.workspace.sandbox.state()
    assert state.name == "landlock" and "bubblewrap" in state.problem
    assert (await act(chat, "bash", "/plan", command="touch a")).failed
    assert not (await bash("ls")).failed and chat.questions == []
    assert not (await bash("touch a", 0)).failed
    assert not (await bash("touch b")).failed
    assert (await bash("touch ~/c")).failed and not (home / "c").exists()
    [question] = chat.questions
    assert "can change .git" in question.note
