"""The user's git hooks pass a run's work, in the sandbox, before it is merged or pushed."""

import pytest
from msgspec.structs import replace

from harness.repos import Repo
from harness.runs import bash, finish
from neo_tui.runs.git_hooks import plan_hooks
from neo_tui.runs.spec import read_spec

pytestmark = pytest.mark.slow

NO_TODO = "if git diff --cached | grep '^+.*TODO'; then exit 1; fi"
CONVENTIONAL = "grep -q '^feat: ' \"$1\" || { echo Begin with feat; exit 1; }"


def install(folder, name, script):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / name).write_text(f"#!/bin/sh\n{script}\n")
    (folder / name).chmod(0o755)


@pytest.fixture
def hook(repo):
    return lambda name, script: install(repo.path / ".git/hooks", name, script)


@pytest.fixture
def remote(repo, tmp_path):
    repo.git("clone", "-q", "--bare", ".", str(tmp_path / "remote"))
    repo.git("remote", "add", "origin", str(tmp_path / "remote"))
    return Repo(tmp_path / "remote")


def commit(text, message="Add a", name="a"):
    return bash(f"echo '{text}' > {name} && git add {name} && git commit -qm '{message}'")


@pytest.mark.parametrize("place", ["plain", "linked", "tracked", "global", "husky"])
def test_a_failing_hook_goes_back_to_the_agent(runs, repo, model, neo, home, hook, place):
    folder = {"global": home / "hooks", "husky": repo.path / ".husky"}.get(place, repo.path / "bin")
    install(folder, "pre-commit", NO_TODO)
    repo.commit("Add hooks", {"other": "1"})
    if place == "plain":
        hook("pre-commit", NO_TODO)
    elif place == "linked":
        (repo.path / ".git/hooks").mkdir(exist_ok=True)
        (repo.path / ".git/hooks/pre-commit").symlink_to(folder / "pre-commit")
    elif place == "husky":  # Its stubs are ignored, and so in no clone.
        install(folder / "_", "pre-commit", '. "$(dirname "$0")/h"')
        repo.write({".husky/_/.gitignore": "*", ".husky/_/h": 'sh "${0%/*}/../${0##*/}"'})
    if named := {"tracked": "bin", "global": "~/hooks", "husky": ".husky/_"}.get(place):
        repo.git("config", "core.hooksPath", named)
    model.script(commit("TODO"), commit("b", "Add b", "b"), finish(), commit("done"), finish())
    run = runs.start_and_wait()
    assert "git hook `pre-commit` exited with 1" in str(model.requests[3])
    assert "+TODO" in str(model.requests[3])
    assert run.status == "completed" and plan_hooks(read_spec(runs.db, run.id)) is None
    assert neo("runs", "merge", run.id).returncode == 0
    assert repo.read("a") == "done\n"


def test_a_hook_is_sandboxed_and_never_runs_in_a_sealed_run(runs, repo, model, neo, home, hook):
    hook("pre-commit", "test -e lint.sh || exit 0; sh ./lint.sh; exit 1")
    escape = f"echo linting; touch {home}/escaped"
    model.script(commit(escape, name="lint.sh"), finish(), finish(), finish())
    run = runs.start_and_wait()
    assert run.status == "failed" and "`pre-commit`" in run.error
    refused = neo("runs", "merge", run.id)
    assert refused.returncode == 1 and "linting" in refused.stderr
    assert "--no-verify" in refused.stderr and not (repo.path / "lint.sh").exists()
    spec = read_spec(runs.db, run.id)
    assert plan_hooks(spec) and not plan_hooks(
        replace(spec, order=replace(spec.order, sealed=True))
    )
    assert "hooks were skipped" in neo("runs", "merge", run.id, "--no-verify").stdout
    assert (repo.path / "lint.sh").exists() and not (home / "escaped").exists()


def test_a_formatters_changes_are_committed_and_checked(runs, repo, model, hook):
    hook("pre-commit", "grep -q HELLO a || { echo HELLO > a; exit 1; }")
    model.script(commit("hello"), finish())
    run = runs.start_and_wait("--check", "test -s a")
    assert (run.status, run.verified, run.result["commits"]) == ("completed", True, ["Add a"])
    assert repo.git("show", f"{run.branch}:a") == "HELLO"


def test_each_message_is_checked_and_may_be_edited(runs, repo, model, neo, hook):
    hook("commit-msg", f'{CONVENTIONAL}; printf "\\nTicket: 7\\n" >> "$1"')
    reword = bash("git commit -q --amend -m 'feat: add b'")
    model.script(commit("a", "feat: add a"), commit("b", "Add b", "b"), finish(), reword, finish())
    run = runs.start_and_wait()
    assert "Add b" in str(model.requests[3]["messages"][-1])
    messages = repo.git("log", "--format=%B", f"main..{run.branch}").split()
    assert " ".join(messages) == "feat: add b Ticket: 7 feat: add a Ticket: 7"
    assert "Begin with feat" in neo("runs", "merge", run.id, "--squash").stderr
    assert neo("runs", "merge", run.id, "--message", "feat: add both").returncode == 0
    assert repo.git("log", "-1", "--format=%B") == "feat: add both\n\nTicket: 7"


def test_nothing_is_pushed_until_pre_push_passes(runs, repo, model, hook, remote):
    hook("pre-push", 'read _ new _ old; echo "to $1"; ! git diff $old $new | grep TODO')
    model.script(commit("TODO"), finish(), commit("done"), finish())
    run = runs.start_and_wait("--git-strategy", "branch")
    assert "to origin" in str(model.requests[2])
    assert remote.git("show", f"{run.branch}:a") == "done"


def test_a_hook_that_cannot_start_costs_no_turn_and_still_stops_a_merge(runs, model, neo, hook):
    hook("pre-commit", "no-such-linter")
    model.script(commit("a"), finish())
    run = runs.start_and_wait()
    assert run.status == "completed" and "no-such-linter" in " ".join(run.result["notes"])
    assert "no-such-linter" in neo("runs", "merge", run.id).stderr
    assert neo("runs", "merge", run.id, "--apply").returncode == 0


def test_a_hook_that_fails_at_the_base_costs_no_turn_and_still_stops_a_merge(
    runs, repo, model, neo, hook
):
    repo.commit("Put it off", {"old": "TODO"})
    hook("pre-commit", "! git grep TODO")
    model.script(commit("a"), finish(), finish(), finish())
    run = runs.start_and_wait()
    assert (run.status, len(model.requests)) == ("completed", 2)
    assert "fails at the base too" in " ".join(run.result["notes"])
    assert "fails at the base too" in neo("runs", "merge", run.id).stderr
    assert not (repo.path / "a").exists()


def test_a_pipelines_command_is_held_to_the_hooks_too(runs, home, hook, remote):
    hook("pre-commit", NO_TODO)
    (home / "neo/pipelines").mkdir(parents=True)
    (home / "neo/pipelines/one.yml").write_text(
        "steps: {build: {run: echo TODO > a, read_only: false}}"
    )
    run = runs.start_and_wait("--git-strategy", "branch", agent="one")
    assert run.status == "failed" and "Not pushed. The git hook `pre-commit`" in run.error
    assert remote.git("branch", "--list", "neo/*") == ""


def test_a_leftover_commit_takes_its_subject_from_the_summary(runs, model):
    model.script(bash("echo a > a"), finish("## Summary\n\n**Greet** by `user.name`. It works."))
    assert runs.start_and_wait().result["commits"] == ["Greet by `user.name`"]
