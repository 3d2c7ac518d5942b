import shutil

import pytest

from harness.repos import Repo
from neo_tui.config.errors import NeoError
from neo_tui.runs.clone.clone import clear_locks, commit_leftovers
from neo_tui.runs.clone.removal import remove_clone
from neo_tui.runs.clone.sync import SyncResult, fetch_run_commits, push, read_run_diff


@pytest.fixture
def remote(repo, tmp_path):
    repo.git("clone", "-q", "--bare", ".", str(tmp_path / "remote.git"))
    repo.git("remote", "add", "origin", str(tmp_path / "remote.git"))
    repo.git("fetch", "-q")
    return Repo(tmp_path / "remote.git")


def test_a_whole_run_leaves_the_users_things_as_they_were(repo, remote, dispatch, state):
    repo.write({"README.md": "stashed\n"})
    repo.git("stash", "-q")
    repo.write({"README.md": "staged\n", "new.txt": "untracked\n"})
    repo.git("add", "README.md")
    before = state()

    run = dispatch(with_changes=True)
    run.git("config", "user.name", "Another")
    run.git("tag", "theirs")
    run.write({"README.md": "set aside\n"})
    run.git("stash", "-q")
    run.write({"fix.py": "fix\n"})
    commit_leftovers(run.clone, "Fix")
    home = fetch_run_commits(run.clone)
    assert [file.path for file in read_run_diff(run.start)] == ["fix.py"]
    assert push(run.start) == "origin/neo/fix"
    remove_clone(run.clone)

    assert state() == before
    assert repo.git("rev-parse", "neo/fix") == remote.git("rev-parse", "neo/fix") == home.tip
    assert repo.git("tag") == remote.git("tag") == ""
    repo.git("fsck", "--no-dangling")


def test_no_branch_is_made_until_there_is_work(repo, dispatch):
    run = dispatch()
    assert commit_leftovers(run.clone, "Nothing") == []
    assert fetch_run_commits(run.clone) == SyncResult(run.start.base, False)
    assert repo.git("branch", "--list", "neo/*") == ""
    home = run.deliver("Fix")
    assert (home.is_new, fetch_run_commits(run.clone)) == (True, SyncResult(home.tip, False))


@pytest.mark.parametrize("move", [("switch", "-qc", "other"), ("switch", "-q", "--detach")])
def test_work_comes_home_from_wherever_head_went(repo, dispatch, move):
    run = dispatch()
    run.deliver("One")
    run.git(*move)
    assert run.deliver("Two").notes == ()
    assert repo.git("log", "--format=%s", "neo/fix").split() == ["Two", "One", "Start"]


def test_a_look_at_an_older_commit_does_not_take_the_branch_back(repo, dispatch):
    run = dispatch()
    tip = run.deliver("One").tip
    run.git("switch", "-q", "--detach", "HEAD~")
    assert fetch_run_commits(run.clone) == SyncResult(tip, False)


def test_what_was_amended_stays_in_the_reflog(repo, dispatch):
    run = dispatch()
    first = run.deliver("One", {"a.py": "1"}).tip
    run.git("commit", "-q", "--amend", "-m", "Better")
    second = fetch_run_commits(run.clone).tip
    assert repo.git("rev-list", "-g", "neo/fix").split() == [second, first]


def test_stashes_and_other_branches_are_kept_aside(repo, dispatch):
    run = dispatch()
    run.git("switch", "-qc", "idea")
    run.commit("Idea")
    run.git("switch", "-q", "neo/fix")
    for text in ("one", "two"):
        run.write({"README.md": text})
        run.git("stash", "-q")
    assert "refs/neo/runs/r1/aside/" in fetch_run_commits(run.clone).notes[0]
    kept = repo.git("for-each-ref", "--format=%(objectname)", "refs/neo/runs/r1/aside").split()
    assert set(kept) == set(run.git("rev-parse", "idea", "stash@{0}", "stash@{1}").split())


@pytest.mark.parametrize(
    ("act", "why"),
    [
        (("switch", "-q", "neo/fix"), "it is checked out"),
        (("branch", "-f", "neo/fix", "main"), "someone else has changed it"),
        (("branch", "-qD", "neo/fix"), "someone else has changed it"),
    ],
)
def test_a_branch_that_the_user_has_touched_is_left_alone(repo, dispatch, act, why):
    run = dispatch()
    run.deliver("One")
    repo.git(*act)
    branches = repo.git("show-ref", "--heads")
    home = run.deliver("Two")
    assert why in home.notes[0]
    assert repo.git("show-ref", "--heads") == branches
    assert repo.git("rev-parse", "refs/neo/runs/r1/tip") == home.tip


def test_the_branch_catches_up_once_the_user_has_left_it(repo, dispatch):
    run = dispatch()
    run.deliver("One")
    repo.git("switch", "-q", "neo/fix")
    tip = run.deliver("Two").tip
    repo.git("switch", "-q", "main")
    assert (fetch_run_commits(run.clone).notes, repo.git("rev-parse", "neo/fix")) == ((), tip)


def test_the_users_own_commits_are_not_rewritten(repo, dispatch):
    repo.git("branch", "topic")
    run = dispatch("topic")
    run.git("commit", "-q", "--amend", "-m", "Mine now")
    assert "rewrote" in fetch_run_commits(run.clone).notes[0]
    assert repo.git("rev-parse", "topic") == run.start.origin


def test_a_wrecked_clone_takes_nothing_with_it(repo, dispatch):
    run = dispatch()
    tip = run.deliver("One").tip
    shutil.rmtree(run.path / ".git")
    with pytest.raises(NeoError):
        fetch_run_commits(run.clone)
    assert repo.git("rev-parse", "neo/fix") == tip


def test_leftovers_are_committed_without_secrets_or_repositories(dispatch):
    run = dispatch()
    (run.path / "README.md").unlink()
    run.write({"README.md/a": "", "-b *.py": "", ".env": "A=1", "k.pem": "", ".venv/x": ""})
    run.git("add", ".env")
    Repo.create(run.path / "nested")
    notes = commit_leftovers(run.clone, "Rest")
    assert run.git("ls-tree", "-r", "--name-only", "HEAD") == "-b *.py\nREADME.md/a"
    assert [note.rpartition(": ")[2] for note in notes] == [".env, k.pem.", "nested/."]


def test_locks_that_a_crash_left_are_cleared(dispatch):
    run = dispatch()
    run.write({".git/index.lock": "", ".git/refs/heads/neo/fix.lock": "", "uv.lock": "mine"})
    clear_locks(run.clone)
    commit_leftovers(run.clone, "Lock")
    assert run.git("show", "HEAD:uv.lock") == "mine"


def test_a_push_never_forces_and_a_failed_one_loses_nothing(repo, remote, dispatch):
    run = dispatch()
    tip = run.deliver("Fix").tip
    theirs = repo.commit("Theirs")
    repo.git("push", "-q", "origin", "HEAD:refs/heads/neo/fix")
    with pytest.raises(NeoError, match=r"(?s)rejected.*safe here"):
        push(run.start)
    assert (remote.git("rev-parse", "neo/fix"), repo.git("rev-parse", "neo/fix")) == (theirs, tip)


def test_a_push_has_the_users_credentials(repo, remote, dispatch, monkeypatch):
    monkeypatch.setenv("SSH_AUTH_SOCK", "theirs")
    repo.git("config", "remote.origin.receivePack", '[ "$SSH_AUTH_SOCK" ] && git receive-pack')
    run = dispatch()
    tip = run.deliver("Fix").tip
    push(run.start)
    assert remote.git("rev-parse", "neo/fix") == tip


def test_a_push_needs_work_and_a_remote(dispatch):
    run = dispatch()
    with pytest.raises(NeoError, match="nothing to push"):
        push(run.start)
    run.deliver("Fix")
    with pytest.raises(NeoError, match="no remote"):
        push(run.start)


@pytest.mark.parametrize("name", [".env", "local.db", "plain.up"])
def test_nothing_private_is_pushed_even_if_it_was_deleted(repo, shouting, remote, dispatch, name):
    repo.commit("Ignore", {".gitignore": "*.db\n"})
    repo.write({"local.db": "customers"})
    run = dispatch(copy=["local.db"])
    run.write({name: "private"})
    run.git("add", "-f", name)
    run.commit("Oops")
    run.git("rm", "-q", name)
    run.deliver("Undo")
    with pytest.raises(NeoError, match=f"Not pushed.*: {name}"):
        push(run.start)
    assert remote.git("branch", "--list", "neo/*") == ""
