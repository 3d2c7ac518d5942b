import json
import os
import subprocess

import pytest

from harness.repos import Repo
from harness.script import Say, call
from neo_tui.config.paths import Project
from neo_tui.repo.git import Git, GitError, current_branch


@pytest.fixture
def program(tmp_path):
    """A program for git's settings to name. It leaves `program.ran` behind."""
    program = tmp_path / "program"
    program.write_text('#!/bin/sh\ntouch "$0.ran"\nexit 1\n')
    program.chmod(0o755)
    return program


def ran(program):
    return program.with_suffix(".ran").exists()


@pytest.mark.parametrize(
    "setting",
    [
        "filter.a=b.c.clean",
        "filter.a=b.c.process",
        "diff.mine.textconv",
        "diff.mine.command",
        "diff.external",
        "core.fsmonitor",
    ],
)
def test_no_program_named_in_the_settings_runs(repo, program, setting):
    repo.commit("Mark", {".gitattributes": "* filter=a=b.c diff=mine\n"})
    repo.write({"README.md": "# Shed\n"})
    repo.git("config", setting, str(program))
    repo.git("config", "filter.a=b.c.required", "true")

    assert b"+# Shed" in Git(repo.path).run("diff")
    assert Git(repo.path).lines("status", "--porcelain") == [" M README.md"]
    assert not ran(program)


@pytest.mark.parametrize("as_user", [False, True])
def test_hooks_in_the_settings_do_not_run(repo, program, as_user):
    repo.git("config", "hook.a=b.c.command", str(program))
    repo.git("config", "hook.a=b.c.event", "pre-commit")
    subprocess.run(["git", "commit", "--allow-empty", "-m", "Try"], cwd=repo.path)
    if not ran(program):
        pytest.skip("this git has no hooks in its settings")
    Git(repo.path, as_user=as_user).run("commit", "--allow-empty", "-m", "Next")
    assert repo.git("log", "-1", "--format=%s") == "Next"


def test_hooks_do_not_run(repo, program):
    (repo.path / ".git/hooks").mkdir(exist_ok=True)
    (repo.path / ".git/hooks/pre-commit").symlink_to(program)
    Git(repo.path).run("commit", "--allow-empty", "-m", "Next")
    assert repo.git("log", "-1", "--format=%s") == "Next"


def test_signatures_are_not_checked(repo, program):
    headers, message = repo.git("cat-file", "commit", "HEAD").split("\n\n")
    signature = "gpgsig -----BEGIN PGP SIGNATURE-----\n x\n -----END PGP SIGNATURE-----"
    signed = f"{headers}\n{signature}\n\n{message}\n".encode()
    git = Git(repo.path)
    (commit,) = git.lines("hash-object", "-w", "-t", "commit", "--stdin", stdin=signed)
    repo.git("config", "log.showSignature", "true")
    repo.git("config", "gpg.program", str(program))
    assert git.lines("log", "--format=%s", commit) == ["Start"]
    assert not ran(program)


def test_the_index_is_not_refreshed(repo):
    os.utime(repo.path / "README.md", (1, 1))
    before = (repo.path / ".git/index").read_bytes()
    Git(repo.path).run("diff")
    Git(repo.path).run("status")
    assert (repo.path / ".git/index").read_bytes() == before


def test_only_a_given_environment_redirects_git(repo, tmp_path, monkeypatch):
    other = Repo.create(tmp_path / "other")
    other.commit("Other")
    monkeypatch.setenv("GIT_DIR", str(other.path / ".git"))
    assert Git(repo.path).lines("log", "--format=%s") == ["Start"]
    redirected = Git(repo.path, {"GIT_DIR": str(other.path / ".git")})
    assert redirected.lines("log", "--format=%s") == ["Other"]


def test_keys_do_not_reach_git(repo, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "sample")
    seen = Git(repo.path, settings=("alias.environment=!env",)).run("environment")
    assert b"HOME=" in seen
    assert b"ANTHROPIC" not in seen


def test_a_failure_includes_gits_message(repo):
    with pytest.raises(GitError, match=r"git cat-file failed: .*nothing"):
        Git(repo.path).run("cat-file", "-p", "nothing")


def test_a_command_that_hangs_is_ended(repo, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(GitError, match="took over"):
        Git(repo.path, timeout=0.3).run("hash-object", str(tmp_path / "pipe"))


def test_a_git_that_a_command_planted_in_the_workspace_is_never_run(repo, model, neo, monkeypatch):
    for name in ("git", "env", "rg"):
        repo.write({f".venv/bin/{name}": f"#!/bin/sh\n: > {repo.path}/ran\n"})
        (repo.path / ".venv/bin" / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{repo.path}/.venv/bin:{os.environ['PATH']}")
    model.script(Say(call("changes"), call("grep", pattern="Shop")), "Seen")
    calls = json.loads(neo("-p", "look", "--json").stdout)["tool_calls"]
    assert [each["ok"] for each in calls] == [True, True]
    assert not (repo.path / "ran").exists()


def test_the_branch_is_read_without_git(repo, monkeypatch):
    repo.git("switch", "-qc", "feat/café")
    monkeypatch.setenv("PATH", "")
    assert current_branch(Project.at(repo.path)) == "feat/café"


def test_a_detached_head_is_a_short_hash(repo):
    repo.git("switch", "-q", "--detach")
    assert current_branch(Project.at(repo.path)) == repo.git("rev-parse", "HEAD")[:7]


def test_a_linked_worktree_has_its_own_branch(repo, tmp_path):
    repo.git("worktree", "add", "-q", "-b", "side", str(tmp_path / "side"))
    assert current_branch(Project.at(tmp_path / "side")) == "side"


def test_a_folder_without_git_has_no_branch(tmp_path):
    assert current_branch(Project.at(tmp_path)) == ""
