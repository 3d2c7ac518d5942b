import msgspec
import pytest

from harness.repos import Repo
from neo_tui.config.errors import UsageError
from neo_tui.runs.clone.create import create_clone
from neo_tui.runs.clone.start import StartPoint, describe_uncommitted, resolve_start


def test_a_run_starts_at_head_and_says_what_stays_behind(repo, dispatch):
    assert describe_uncommitted(repo.path) == ""
    repo.git("switch", "-qc", "feature")
    head = [repo.commit(f"Step {step}") for step in range(3)][-1]
    repo.write({"README.md": "dirty\n"})
    run = dispatch()
    assert (run.git("rev-parse", "HEAD"), run.read("README.md")) == (head, "# Shop\n")
    assert "1 file stays behind: README.md" in describe_uncommitted(repo.path)
    assert describe_uncommitted(repo.path, patience=0).startswith("Any uncommitted work")
    assert msgspec.json.decode(msgspec.json.encode(run.start), type=StartPoint) == run.start


def test_an_existing_branch_is_continued(repo, dispatch):
    repo.git("branch", "topic")
    repo.commit("Later", {"later.py": ""})
    run = dispatch("topic")
    assert not (run.path / "later.py").exists()
    assert run.deliver("More").tip == repo.git("rev-parse", "topic")
    with pytest.raises(UsageError, match="not based on topic"):
        dispatch("topic", with_changes=True)


def test_only_a_reader_may_start_from_a_branch_that_is_checked_out(repo, dispatch, tmp_path):
    for name in ("linked", "rebased"):
        repo.git("worktree", "add", "-q", "-b", name, str(tmp_path / name))
    rebased = Repo(tmp_path / "rebased")
    rebased.commit("Step")
    rebased.git("-c", "sequence.editor=echo break >", "rebase", "-qi", "HEAD~")
    for branch in ("main", "linked", "rebased"):
        with pytest.raises(UsageError, match="is checked out"):
            dispatch(branch)
        assert dispatch(branch, writes=False).start.base == repo.git("rev-parse", branch)


@pytest.mark.parametrize(
    "name", ["--help", "", "a b", "a..b", "a//b", "HEAD", "@{-1}", "x.lock", "a\0", "refs/heads/x"]
)
def test_a_bad_branch_name_is_refused(repo, name):
    with pytest.raises(UsageError, match="cannot be the name"):
        resolve_start(repo.path, "r1", name)


def test_a_name_that_another_branch_rules_out_is_refused(repo):
    repo.git("branch", "neo")
    with pytest.raises(UsageError, match="no branch neo/fix beside neo"):
        resolve_start(repo.path, "r1", "neo/fix")


def test_a_run_needs_a_repository_with_a_commit(tmp_path):
    with pytest.raises(UsageError, match="git init"):
        resolve_start(tmp_path, "r1", "fix")
    with pytest.raises(UsageError, match="Commit first"):
        resolve_start(Repo.create(tmp_path).path, "r1", "fix")


def test_changes_are_taken_as_of_dispatch_and_outlast_gc(repo, state, tmp_path):
    repo.commit("More", {"gone.py": "", "both.py": "", ".gitignore": "*.log\n"})
    repo.write({"both.py": "staged\n"})
    repo.git("add", "both.py")
    (repo.path / "gone.py").unlink()
    repo.write({"both.py": "edited\n", "new/é.py": "new\n", ".env": "KEY=1\n", "a.log": ""})
    Repo.create(repo.path / "nested")
    before = state()
    start = resolve_start(repo.path, "r1", "fix", with_changes=True)
    assert state() == before
    assert [note.rpartition(": ")[2] for note in start.notes] == [".env.", "nested/."]

    repo.write({"both.py": "later\n"})
    repo.git("gc", "-q", "--prune=now")
    create_clone(start, tmp_path / "clone")
    clone = Repo(tmp_path / "clone")
    names = clone.git("ls-files", "-z").split("\0")[:-1]
    assert names == [".gitignore", "README.md", "both.py", "new/é.py"]
    assert clone.read("both.py") == "edited\n"


def test_a_clean_tree_has_no_changes_to_take(repo):
    start = resolve_start(repo.path, "r1", "fix", with_changes=True)
    assert start.base == start.origin


def test_edits_that_need_a_filter_stay_behind(repo, shouting, dispatch):
    repo.write({"a.up": "EDITED\n", "b.up": "NEW\n", "c.py": "new\n"})
    run = dispatch(with_changes=True)
    assert run.start.notes == ("Not taken along, as they go through a git filter: a.up, b.up.",)
    assert (run.read("a.up"), run.read("c.py")) == ("hello\n", "new\n")
    assert "as git stores them" in run.notes[0]
