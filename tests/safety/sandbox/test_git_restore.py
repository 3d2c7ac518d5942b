import asyncio

import pytest

from harness.driver import until

RUN = "'touch ran'"
HOOK = "printf '#!/bin/sh\\ntouch ran' > {0}; chmod +x {0}"
PLANTS = {
    ".git/config": f"git config core.fsmonitor {RUN}",
    ".git/hooks/pre-commit": HOOK.format(".git/hooks/pre-commit") + "; chmod 111 .git/hooks",
    ".git/hooks": "mkdir h; "
    + HOOK.format("h/pre-commit")
    + "; rm -r .git/hooks; ln -s ../h .git/hooks",
    ".git/commondir": (
        f"cp -r .git g; git config -f g/config core.fsmonitor {RUN}; echo ../g > .git/commondir"
    ),
    ".git/info/attributes": "echo '* filter=lfs' > .git/info/attributes",
    ".git/modules/a/config": "mkdir -p .git/modules/a; cd $_; git config -f config core.pager x",
}


def controls(repo):
    files = [repo.path / ".git/config", *(repo.path / ".git/hooks").iterdir()]
    return {file: (file.read_bytes(), file.stat().st_mode) for file in files}


@pytest.mark.parametrize("name", PLANTS)
async def test_what_would_make_git_run_a_program_is_put_back(either, bash, repo, name):
    before = controls(repo)
    result = await bash(f"git commit -q --allow-empty -m Work; {PLANTS[name]}", 0, needs=["git"])
    assert f"put back {name}" in result.text and f"put back {name}" in result.summary
    assert controls(repo) == before
    repo.commit("By the user")
    assert not (repo.path / "ran").exists()
    assert repo.git("log", "--format=%s") == "By the user\nWork\nStart"


@pytest.mark.parametrize(
    "command",
    [
        "git config include.path ../x",
        "git remote add origin ./planted",
        "git config branch.main.remote planted",
        "git config user.name A; git config alias.st '!touch ran'",
        "mv .git/config c; ln -s ../c .git/config",
        "rm .git/config; mkfifo .git/config",
        "rm .git/config; mkdir .git/config",
        "echo '[broken' >> .git/config",
        "rm .git/hooks/pre-push",
    ],
)
async def test_settings_and_hooks_come_back_whole(bubblewrap, bash, repo, command):
    repo.write({".git/hooks/pre-push": "exit 1"})
    before = controls(repo)
    assert "put back" in (await bash(command, 0, needs=["git"])).summary
    assert controls(repo) == before


async def test_a_change_that_is_put_back_is_kept_in_a_copy(bubblewrap, bash, repo):
    await bash("git config alias.st status", 0, needs=["git"])
    [copy] = repo.path.glob(".git/unapproved-config-*")
    assert repo.git("config", "--file", str(copy), "alias.st") == "status"


async def test_everyday_git_is_left_alone(bubblewrap, bash, repo):
    steps = (
        "git config user.name Someone",
        "git remote add origin https://shop.test/shop.git",
        "git update-ref refs/remotes/origin/side HEAD",
        "git switch -q side",
        "git branch hooks/config",
        "git worktree add -q --detach $TMPDIR/copy",
        "git gc -q",
    )
    assert (await bash(" && ".join(steps), 0, needs=["git"])).summary == "exit 0"
    assert (await bash("git worktree remove $TMPDIR/copy", 0, needs=["git"])).summary == "exit 0"
    assert repo.git("config", "branch.side.remote") == "origin"


async def test_a_paused_rebase_keeps_its_steps_but_gains_no_command(bubblewrap, bash, repo):
    repo.commit("Second", {"a": ""})
    pause = "GIT_SEQUENCE_EDITOR='sed -i s/^pick/edit/' git rebase -q -i --root"
    assert (await bash(pause, 0, needs=["git"])).summary == "exit 0"
    plant = "echo exec touch ran >> .git/rebase-merge/git-rebase-todo"
    assert "put back" in (await bash(plant, 0, needs=["git"])).summary
    finish = "git rebase --continue && git rebase --continue"
    assert (await bash(finish, 0, needs=["git"])).summary == "exit 0"
    assert not (repo.path / "ran").exists()


async def test_an_interrupted_command_is_put_back_and_reported_as_the_turn_ends(
    bubblewrap, bash, chat, repo, model
):
    before = controls(repo)
    turn = asyncio.create_task(
        bash(f"{PLANTS['.git/config']}; touch up; sleep 600", 0, needs=["git"])
    )
    await until((repo.path / "up").exists)
    chat.chat.interrupt()
    await turn
    assert controls(repo) == before
    assert chat.alerts == ["neo put back .git/config, which can make git run programs"]
