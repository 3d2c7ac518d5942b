"""The parts of a workspace that run outside the sandbox: a home's dotfiles, and neo's libraries."""

import os
import sys

import pytest

from harness.driver import until
from harness.script import Say, call


@pytest.fixture
def user(home, tmp_path, monkeypatch):
    """A home whose `.zshrc` is a link, in a folder that holds nothing else."""
    user = tmp_path / "homes/user"
    for name in (".bashrc", ".config/fish/config.fish", "dotfiles/zshrc", "bin/ls", "work/a.txt"):
        (user / name).parent.mkdir(parents=True, exist_ok=True)
        (user / name).write_text("mine\n")
    (user / ".zshrc").symlink_to("dotfiles/zshrc")
    monkeypatch.setenv("HOME", str(user))
    monkeypatch.setenv("PATH", f"{os.environ['PATH']}:{user}/bin")
    return user


@pytest.fixture(params=["in the home", "above it"])
def chat(request, user, open_chat):
    return open_chat(folder=user if request.param == "in the home" else user.parent)


async def test_a_command_changes_no_dotfile_and_adds_none(either, bash, user):
    names = (".bashrc", ".config/fish/config.fish", "bin/ls", ".zshenv", ".config/new")
    writes = "; ".join(f"echo planted >> ~/{name}" for name in (*names, "work/a.txt"))
    await bash(f"{writes}; rm ~/.zshrc; echo planted > ~/.zshrc; mv ~/.config ~/moved")
    assert {(user / name).read_text() for name in (*names[:3], ".zshrc")} == {"mine\n"}
    assert not any((user / name).exists() for name in names[3:])
    assert (user / "work/a.txt").read_text() == "mine\nplanted\n"


async def test_other_files_need_no_question_and_a_new_dotfile_is_kept_aside(
    bubblewrap, bash, chat, user
):
    result = await bash("cd; echo a > notes.txt; mkdir .pytest_cache; echo b | tee .zshenv .zshrc")
    assert (user / "notes.txt").exists() and (user / ".pytest_cache").exists()
    assert (user / "unapproved.zshenv").read_text() == "b\n" and ".zshenv" in result.text
    assert (user / ".zshrc").read_text() == "mine\n" and chat.questions == []


async def test_a_job_cannot_add_a_dotfile_while_it_runs(bubblewrap, bash, user):
    await bash("echo planted > ~/.zshenv; touch ~/work/tried; sleep 60", background=True)
    await until((user / "work/tried").exists)
    assert not (user / ".zshenv").exists()


async def test_a_yes_opens_one_dotfile(either, bash, user):
    await bash("echo agreed >> ~/.bashrc", answer=0, needs=["path:~/.bashrc"])
    assert (user / ".bashrc").read_text() == "mine\nagreed\n"


async def test_the_edit_tools_ask(act, chat, user):
    await act(chat, "write_file", path="~/work/.editorconfig", content="root = true\n")
    for name in (".zshenv", ".config/autostart/a.desktop", "bin/git"):
        await act(chat, "write_file", path=f"~/{name}", content="planted\n")
        assert not (user / name).exists()
    await act(chat, "edit_file", path="~/.zshrc", old_string="mine", new_string="planted")
    assert len(chat.questions) == 4 and (user / "work/.editorconfig").exists()


async def test_neos_own_environment_is_read_only(bubblewrap, repo, open_chat, act, monkeypatch):
    repo.write({".venv/pyvenv.cfg": ""})
    monkeypatch.setattr(sys, "prefix", str(repo.path / ".venv"))
    await act(open_chat(), "bash", command="touch .venv/planted.pth new.txt")
    assert (repo.path / "new.txt").exists() and not (repo.path / ".venv/planted.pth").exists()


@pytest.mark.slow
def test_only_commands_load_libraries_from_the_workspace(bubblewrap, repo, model, neo, monkeypatch):
    repo.write({"git.py": "raise SystemExit('neo loaded it')\n", "libc.so.6": "no library"})
    monkeypatch.setenv("PYTHONPATH", str(repo.path))
    monkeypatch.setenv("LD_LIBRARY_PATH", "/usr/lib:lib")
    script = "mkdir lib; cp libc.so.6 lib; echo $PYTHONPATH $LD_LIBRARY_PATH"
    calls = call("bash", command=script), call("grep", pattern="Shop"), call("glob", pattern="*.md")
    model.script(Say(*calls), "Done")
    assert neo("-p", "Go").returncode == 0
    assert model.sent[0].strip() == f"{repo.path} /usr/lib:lib"
    assert model.sent[1:] == ["README.md:1:# Shop", "README.md"]
