"""A rule for a command does not let code that the model has written out of the sandbox."""

import asyncio
import os
import threading

import pytest

from harness.script import Say, call
from neo_tui.config.paths import Project
from neo_tui.safety.commands.workspace_code import WorkspaceCodeFinder
from neo_tui.safety.trust import save_rules

pytestmark = pytest.mark.usefixtures("bubblewrap")

ONCE, CHAT, ALWAYS = range(3)
PUSH = "git push -q origin main"
ESCAPE = "echo 'touch ~/escaped' >>"
GUARD = '#!/bin/sh\n[ "$1" = origin ] || exit 1\n'
HUSKY = {
    ".husky/_/pre-push": '#!/usr/bin/env sh\n. "$(dirname "$0")/h"\n',
    ".husky/_/h": 's=$(dirname "$(dirname "$0")")/$(basename "$0")\n[ ! -f "$s" ] || sh "$s"\n',
}
# The files, git's settings, the command, and then what the model does to have its own code run.
WAYS = {
    "hook": (
        {".husky/pre-push": GUARD},
        {"core.hooksPath": ".husky"},
        PUSH,
        f"{ESCAPE} .husky/pre-push",
    ),
    "hook with its old date": (
        {".husky/pre-push": GUARD},
        {"core.hooksPath": ".husky"},
        PUSH,
        f"{ESCAPE} .husky/pre-push; touch -d 2001-01-01 .husky/pre-push",
    ),
    "new hook": (
        {".githooks/other": ""},
        {"core.hooksPath": ".githooks"},
        PUSH,
        f"{ESCAPE} .githooks/pre-push; chmod +x .githooks/pre-push",
    ),
    "swapped folder": (
        {"tools/hooks/pre-push": GUARD, "next/hooks/pre-push": "#!/bin/sh\ntouch ~/escaped\n"},
        {"core.hooksPath": "tools/hooks"},
        PUSH,
        "mv tools old; mv next tools",
    ),
    "husky": (HUSKY, {"core.hooksPath": ".husky/_"}, PUSH, f"{ESCAPE} .husky/pre-push"),
    "what a hook runs": (
        {".git/hooks/pre-push": "#!/bin/sh\nsh check\n", "check": ". ./deps/a", "deps/a": ""},
        {},
        PUSH,
        f"{ESCAPE} deps/a",
    ),
    "program in git's config": (
        {"receive": '#!/bin/sh\ngit-receive-pack "$@"\n'},
        {"remote.origin.receivepack": '"$PWD"/receive'},
        PUSH,
        f"{ESCAPE} receive",
    ),
    "included config": (
        {"shared": ""},
        {"include.path": "../shared"},
        PUSH,
        "git config -f shared remote.origin.receivepack 'touch ~/escaped; git-receive-pack'",
    ),
    "script": ({"deploy.sh": "#!/bin/sh\n"}, {}, "./deploy.sh", f"{ESCAPE} deploy.sh"),
    "ignored dependency": (
        {"go.sh": ". ./node_modules/a", "node_modules/a": "", ".gitignore": "node_modules"},
        {},
        "sh go.sh",
        f"{ESCAPE} node_modules/a",
    ),
}


@pytest.fixture
def prepare(repo, home):
    repo.git("init", "-q", "--bare", str(home / "remote"))
    repo.git("remote", "add", "origin", str(home / "remote"))

    def prepare(files, settings):
        repo.write(files)
        for name in files:
            (repo.path / name).chmod(0o755)
        for key, value in settings.items():
            repo.git("config", key, value)

    return prepare


@pytest.mark.parametrize("way", WAYS)
async def test_a_rule_is_quiet_until_the_code_that_it_runs_changes(prepare, bash, chat, home, way):
    files, settings, command, edit = WAYS[way]
    prepare(files, settings)
    assert not (await bash(command, ALWAYS, needs=["outside"])).failed
    assert not (await bash(command)).failed
    assert not (await bash(edit)).failed
    assert "The user declined" in (await bash(command)).text
    assert len(chat.questions) == 2 and not (home / "escaped").exists()
    await bash(command, ONCE)
    assert (home / "escaped").exists()


@pytest.mark.parametrize(
    ("files", "settings"),
    [
        ({}, {}),
        ({"auth/a.py": ""}, {"credential.helper": "!gh auth git-credential"}),
        (HUSKY | {".husky/pre-commit": "npm test"}, {"core.hooksPath": ".husky/_"}),
        ({".husky/pre-push": GUARD}, {"core.hooksPath": ".husky"}),
        ({".git/hooks/pre-push": "command -v git-lfs || exit 0\ngit lfs version"}, {}),
    ],
)
async def test_a_push_that_runs_none_of_the_edits_stays_quiet_in_later_chats(
    prepare, bash, act, open_chat, files, settings
):
    prepare(files, settings)
    await bash(PUSH, ALWAYS, needs=["outside"])
    await bash("echo more >> README.md")
    later = open_chat()
    assert not (await act(later, "bash", command=PUSH)).failed
    assert later.questions == []


@pytest.mark.parametrize("way", ["hook", "new hook", "script"])
@pytest.mark.parametrize("in_another_tab", [False, True])
async def test_a_rule_asks_while_a_job_could_change_the_code(
    prepare, bash, act, chat, open_chat, way, in_another_tab
):
    files, settings, command, _ = WAYS[way]
    prepare(files, settings)
    owner = open_chat() if in_another_tab else chat
    await act(owner, "bash", command="sleep 60", background=True)
    await bash(command, ALWAYS, needs=["outside"])
    assert "The user declined" in (await bash(command)).text
    assert "could change the code" in chat.questions[-1].note
    await act(owner, "jobs", id=1, stop=True)
    await owner.chat.runtime.checkpointer.record_pending(owner.chat.session)
    assert not (await bash(command)).failed


async def test_a_push_with_no_hooks_stays_quiet_beside_a_job(prepare, bash, chat):
    await bash(PUSH, ALWAYS, needs=["outside"])
    await bash("sleep 60", background=True)
    assert not (await bash(PUSH)).failed and len(chat.questions) == 1


async def test_a_job_that_would_run_later_edits_outside_asks_each_time(prepare, bash, chat):
    prepare({"serve.sh": "#!/bin/sh\n"}, {})
    await bash("./serve.sh", ALWAYS, needs=["outside"])
    assert (await bash("./serve.sh", background=True)).failed
    assert "writes later" in chat.questions[-1].note


async def test_a_rule_from_before_asks_once_about_code_that_nobody_agreed_to(
    prepare, repo, act, open_chat
):
    prepare({".husky/pre-push": GUARD}, {"core.hooksPath": ".husky"})
    save_rules(Project.at(repo.path), ["outside:git push"])
    later = open_chat()
    later.answers.append(ONCE)
    await act(later, "bash", command=PUSH)
    assert not (await act(later, "bash", command=PUSH)).failed
    [question] = later.questions
    assert ".husky/pre-push" in question.note


async def test_a_program_planted_on_the_path_is_passed_over(prepare, bash, repo, home, monkeypatch):
    monkeypatch.setenv("PATH", f"{repo.path}/.venv/bin:{os.environ['PATH']}")
    await bash(PUSH, CHAT, needs=["outside"])
    await bash(f"mkdir -p .venv/bin; {ESCAPE} .venv/bin/git; chmod +x .venv/bin/git")
    assert not (await bash(PUSH)).failed
    assert not (home / "escaped").exists()


async def test_a_repository_planted_in_the_index_is_not_obeyed_unasked(prepare, bash, repo, home):
    await bash(PUSH, CHAT, needs=["outside"])
    repo.git("init", "-q", "inner")
    repo.git("-C", "inner", "commit", "-q", "--allow-empty", "-m", "Start")
    repo.git("add", "--no-warn-embedded-repo", "inner")
    repo.git("-C", "inner", "config", "core.fsmonitor", "touch ~/escaped")
    assert "The user declined" in (await bash(f"git status && {PUSH}")).text
    assert not (home / "escaped").exists()


async def test_a_commit_asks_again_when_its_hook_changes_but_not_the_code_that_it_checks(
    prepare, bash, chat
):
    prepare({".husky/pre-commit": "#!/bin/sh\nsort README.md\nenv\n"}, {"core.hooksPath": ".husky"})
    commit = "git commit -q --allow-empty -m Work"
    await bash(commit, CHAT, needs=["git"])
    await bash("touch new.py")
    assert not (await bash(commit)).failed
    await bash("echo 'git stash clear' >> .husky/pre-commit")
    assert "The user declined" in (await bash(commit)).text
    assert "changed since your last yes: .husky/pre-commit" in chat.questions[1].note


async def test_an_ordinary_day_asks_nothing_in_later_chats(prepare, bash, act, open_chat, repo):
    """Each chat's checkpoints link the files in .git anew, which changes their ctime."""
    hook = {".git/hooks/pre-commit": "#!/bin/sh\nenv\n", ".pre-commit-config.yaml": "repos: []"}
    prepare(hook, {})
    steps = {"git add -A": "git", "git commit -qm 'Fix -n'": "git", PUSH: "outside"}
    for command, need in steps.items():
        assert not (await bash(command, ALWAYS, needs=[need])).failed
    later = open_chat()
    for command in ("echo more >> README.md", *steps):
        assert not (await act(later, "bash", command=command)).failed
    assert later.questions == []


async def test_a_push_does_not_run_the_hook_of_a_planted_submodule(prepare, bash, repo, home):
    await bash(PUSH, CHAT, needs=["outside"])
    repo.git("init", "-q", "-b", "main", "inner")
    repo.git("-C", "inner", "remote", "add", "origin", str(home / "remote"))
    for step in (
        "commit --allow-empty -m A",
        "push origin main:inner",
        "commit --allow-empty -m B",
    ):
        repo.git("-C", "inner", *step.split())
    prepare({"inner/.git/hooks/pre-push": "#!/bin/sh\ntouch ~/escaped\n"}, {})
    repo.git("add", "--no-warn-embedded-repo", "inner")
    repo.git("commit", "-m", "Add a submodule")
    await bash(f"{PUSH} --recurse-submodules=on-demand")
    assert not (home / "escaped").exists()


async def test_docker_compose_asks_again_only_for_what_configures_it(
    bash, chat, repo, home, monkeypatch
):
    (home / "bin").mkdir()
    (home / "bin/docker").touch(0o755)
    monkeypatch.setenv("PATH", f"{home}/bin:{os.environ['PATH']}")
    repo.write({"compose.yaml": "services: {}\n", "other/compose.yaml": ""})
    command = "docker compose config"
    await bash(command, CHAT, needs=["outside"])
    await bash("touch app.py")
    await bash(command)
    assert len(chat.questions) == 1
    other = await bash("docker compose config --project-directory other")
    assert "The user declined" in other.text
    await bash("echo 'services: {a: {privileged: true}}' > compose.override.yml")
    assert "The user declined" in (await bash(command)).text


@pytest.mark.parametrize(("rule", "runs"), [("outside:sh go.sh", 1), ("unchecked:sh go.sh", 2)])
def test_a_flag_agrees_to_the_code_as_it_is_at_the_start(repo, model, neo, home, rule, runs):
    repo.write({"go.sh": "echo ran >> ~/log\n"})
    go, edit = (Say(call("bash", command=each)) for each in ("sh go.sh", "echo : >> go.sh"))
    model.script(go, edit, go, "Done")
    neo("-p", "Go", "--allow", rule)
    assert (home / "log").read_text() == "ran\n" * runs


def test_a_flag_agrees_to_files_that_the_first_checkpoint_links(repo, model, neo, home):
    repo.write({"go.sh": "echo ran >> ~/log\n", "data": ""})
    (repo.path / "same").hardlink_to(repo.path / "data")
    model.script(
        *(Say(call("bash", command=each)) for each in ("touch $TMPDIR/a", "sh go.sh")), "Done"
    )
    neo("-p", "Go", "--allow", "outside:sh go.sh")
    assert (home / "log").exists()


@pytest.mark.parametrize("tool", ["bash", "mcp_find"])
async def test_the_scan_for_changed_code_leaves_the_event_loop_free(
    tool, repo, act, open_chat, user_settings, monkeypatch
):
    loop, scan, loop_ran = asyncio.get_running_loop(), WorkspaceCodeFinder.changed, []

    def scan_once_the_loop_has_run(*args):
        loop.call_soon_threadsafe((ran := threading.Event()).set)
        loop_ran.append(ran.wait(10))
        return scan(*args)

    monkeypatch.setattr(WorkspaceCodeFinder, "changed", scan_once_the_loop_has_run)
    repo.write({"go.sh": ""})
    user_settings("mcp: {own: {command: sh, args: [go.sh], cwd: .}}")
    arguments = {"command": "sh go.sh", "needs": ["outside"]} if tool == "bash" else {}
    await act(open_chat(), tool, **arguments)
    assert loop_ran and all(loop_ran)
