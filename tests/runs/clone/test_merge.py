import pytest

from harness.repos import Repo
from neo_tui.config.errors import NeoError, UsageError
from neo_tui.repo.diff import FileStatus
from neo_tui.runs.clone.merge import CommitOptions, MergeMode, merge
from neo_tui.runs.clone.sync import fetch_run_commits, list_run_commits, read_run_diff
from neo_tui.runs.clone.trees import MergeConflict


def lines(**changes):
    return "".join(f"{changes.get(letter, letter)}\n" for letter in "abcdefghijklmnop")


@pytest.fixture(autouse=True)
def app(repo):
    repo.commit("App", {"app.py": lines(), ".gitignore": "*.log\n"})


def subjects(repo):
    return repo.git("log", "--format=%s").splitlines()[:-2]


def test_the_diff_is_the_runs_own_work_alone(repo, dispatch):
    repo.write({"app.py": lines(a="mine"), "notes.txt": "mine\n"})
    run = dispatch(with_changes=True)
    run.git("mv", "README.md", "café.md")
    run.deliver("Fix", {"app.py": lines(a="mine", p="fixed")})
    repo.write({"app.py": "something else\n"})

    app, moved = read_run_diff(run.start)
    assert (app.path, app.added, app.removed) == ("app.py", 1, 1)
    assert "+fixed" in app.diff
    assert (moved.path, moved.old_path, moved.status) == (
        "café.md",
        "README.md",
        FileStatus.RENAMED,
    )
    assert [commit.subject for commit in list_run_commits(run.start)] == ["Fix"]


def test_an_unmoved_branch_gets_the_very_commits(repo, dispatch):
    run = dispatch()
    run.commit("One", {"one.py": "1\n"})
    home = run.deliver("Two", {"two.py": "2\n"})
    assert merge(run.start, repo.path).summary == "Merged 2 commits into main."
    assert repo.git("rev-parse", "HEAD") == home.tip
    assert repo.git("status", "--porcelain") == ""


def test_commits_follow_a_rename_and_keep_their_author_and_message(repo, dispatch):
    run = dispatch()
    run.commit("One\n\nBecause.", {"app.py": lines(a="one")})
    run.deliver("Two", {"app.py": lines(a="two")})
    repo.git("mv", "app.py", "main.py")
    repo.commit("Mine", {"main.py": lines(p="mine")})
    merge(run.start, repo.path)
    assert repo.read("main.py") == lines(a="two", p="mine")
    assert subjects(repo) == ["Two", "One", "Mine"]
    assert repo.git("log", "-1", "--format=%an %B", "HEAD~") == "Sample One\n\nBecause."


@pytest.mark.slow
@pytest.mark.parametrize("how", MergeMode)
def test_only_the_runs_work_comes_from_another_branch_and_only_once(repo, dispatch, state, how):
    repo.git("switch", "-qc", "feature")
    repo.commit("Feature", {"feature.py": "x\n", "app.py": lines(p="feature")})
    run = dispatch()
    run.commit("One", {"app.py": lines(a="one", p="feature")})
    run.git("rm", "-q", "README.md")
    run.deliver("Two", {"new/two.py": "2\n"})
    repo.git("switch", "-q", "main")

    merged = merge(run.start, repo.path, how, CommitOptions("All of it"))
    assert (merged.how, merged.files) == (how, ("README.md", "app.py", "new/two.py"))
    assert repo.read("app.py") == lines(a="one")
    assert sorted(path.name for path in repo.path.glob("[!.]*")) == ["app.py", "new"]
    expected = {
        MergeMode.COMMITS: ["Two", "One"],
        MergeMode.SQUASH: ["All of it"],
        MergeMode.APPLY: [],
    }
    assert subjects(repo) == expected[how]
    before = state()
    assert [merge(run.start, repo.path, again).how for again in MergeMode] == [None] * 3
    assert state() == before


@pytest.mark.parametrize("how", MergeMode)
def test_a_fix_joins_the_uncommitted_work_that_it_was_given(repo, dispatch, state, how):
    repo.write({"app.py": lines(a="bug"), "new.py": "bug\n"})
    repo.git("add", "app.py")
    run = dispatch(with_changes=True)
    run.deliver("Fix", {"app.py": lines(a="fix"), "new.py": "fix\n", "test.py": "test\n"})
    repo.write({"app.py": lines(a="bug", p="since")})
    before = state()

    assert merge(run.start, repo.path, how).how is MergeMode.APPLY
    files = {"app.py": lines(a="fix", p="since"), "new.py": "fix\n", "test.py": "test\n"}
    assert state() == before | {repo.path / name: text.encode() for name, text in files.items()}
    assert merge(run.start, repo.path, how).how is None


def test_a_fix_is_a_commit_once_the_work_that_it_was_given_is_one(repo, dispatch):
    repo.write({"app.py": lines(a="bug")})
    run = dispatch(with_changes=True)
    run.deliver("Fix", {"app.py": lines(a="fix")})
    repo.commit("Mine")
    merge(run.start, repo.path)
    assert (subjects(repo), repo.read("app.py")) == (["Fix", "Mine"], lines(a="fix"))


def test_uncommitted_work_in_other_files_stays_as_it_is(repo, dispatch):
    repo.write({"README.md": "staged\n", "notes.txt": "mine\n"})
    repo.git("add", "README.md")
    run = dispatch(with_changes=True)
    run.deliver("Fix", {"app.py": lines(a="fix")})
    merge(run.start, repo.path)
    assert subjects(repo) == ["Fix"]
    assert repo.git("status", "--porcelain").splitlines() == ["M  README.md", "?? notes.txt"]


def test_an_amended_start_gives_only_the_difference(repo, dispatch):
    repo.write({"notes.txt": "mine\n"})
    run = dispatch(with_changes=True)
    run.write({"app.py": lines(a="fix")})
    run.git("commit", "-qa", "--amend", "-m", "Fix")
    fetch_run_commits(run.clone)
    assert merge(run.start, repo.path).files == ("app.py",)
    assert repo.git("status", "--porcelain") == "?? notes.txt"


@pytest.mark.parametrize("how", MergeMode)
@pytest.mark.parametrize(
    ("files", "commits", "words"),
    [
        ({"app.py": lines(a="mine")}, True, "conflicts with yours in app.py.*cherry-pick"),
        ({"app.py": lines(a="mine")}, False, "app.py"),
        ({"app.py": lines(p="mine")}, False, "app.py, where you have uncommitted work"),
        ({"new/one.py": "mine\n"}, False, "new/one.py"),
        ({"new": "mine\n"}, False, "changed new, where"),
        ({"run.log": "mine\n"}, False, "run.log"),
        ({"run.log/old.log": "mine\n"}, False, "run.log/old.log"),
    ],
)
def test_a_clash_changes_nothing(repo, dispatch, state, how, files, commits, words):
    run = dispatch()
    run.deliver(
        "Fix", {"app.py": lines(a="fix"), "new/one.py": "1\n", "run.log": "run\n", ".gitignore": ""}
    )
    repo.write(files)
    if commits:
        repo.commit("Mine")
    before = state()
    with pytest.raises(MergeConflict, match=words):
        merge(run.start, repo.path, how)
    assert state() == before


def test_steps_that_conflict_on_the_way_are_squashed(repo, dispatch):
    run = dispatch()
    run.commit("Try", {"app.py": lines(a="try")})
    run.deliver("Settle", {"app.py": lines(p="fix")})
    repo.commit("Mine", {"app.py": lines(a="mine")})
    assert merge(run.start, repo.path).how is MergeMode.SQUASH
    assert repo.read("app.py") == lines(a="mine", p="fix")


@pytest.mark.slow
@pytest.mark.parametrize("how", MergeMode)
def test_a_run_that_went_on_can_be_merged_again(repo, dispatch, how):
    run = dispatch()
    run.deliver("One", {"app.py": lines(a="one")})
    merge(run.start, repo.path, how)
    run.deliver("Two", {"app.py": lines(a="two")})
    assert merge(run.start, repo.path, how).how is how
    assert repo.read("app.py") == lines(a="two")


@pytest.mark.slow
def test_a_merge_that_was_undone_can_be_made_again(repo, dispatch):
    run = dispatch()
    run.deliver("Fix", {"app.py": lines(a="fix")})
    merge(run.start, repo.path, MergeMode.APPLY)
    repo.git("restore", ".")
    assert merge(run.start, repo.path).how is MergeMode.COMMITS


def test_filtered_files_are_smudged_and_left_for_the_users_own_commit(repo, shouting, dispatch):
    run = dispatch()
    run.deliver("Greet", {"a.up": "hello there\n"})
    assert "git filter" in merge(run.start, repo.path).summary
    assert repo.read("a.up") == "HELLO THERE\n"
    assert repo.git("status", "--porcelain") == "M a.up"


@pytest.mark.parametrize("how", MergeMode)
def test_line_ends_are_the_users(repo, dispatch, how):
    repo.commit("Windows", {".gitattributes": "*.bat eol=crlf\n", "go.bat": "one\r\n"})
    run = dispatch()
    run.deliver("Go", {"go.bat": "two\r\n"})
    merge(run.start, repo.path, how)
    assert (repo.path / "go.bat").read_bytes() == b"two\r\n"


@pytest.mark.parametrize("how", MergeMode)
def test_a_sparse_checkout_stays_sparse(repo, dispatch, how):
    repo.commit("More", {"near/a.py": "a\n", "far/b.py": "b\n"})
    repo.git("sparse-checkout", "init", "--cone")
    repo.git("sparse-checkout", "set", "near")
    run = dispatch()
    assert run.read("far/b.py") == "b\n"
    run.deliver("Fix", {"near/a.py": "fix\n"})
    repo.commit("Mine", {"README.md": "mine\n"})
    merge(run.start, repo.path, how)
    assert repo.read("near/a.py") == "fix\n"
    assert not (repo.path / "far").exists()


def test_no_merge_begins_inside_another_or_in_another_repository(repo, dispatch, tmp_path):
    run = dispatch()
    assert merge(run.start, repo.path).summary == "The run has changed nothing."
    run.deliver("Fix", {"app.py": "fix\n"})
    with pytest.raises(UsageError, match="belongs to"):
        merge(run.start, Repo.create(tmp_path / "other").path)
    repo.git("merge", "-q", "--no-ff", "--no-commit", "neo/fix")
    with pytest.raises(NeoError, match="middle of a merge"):
        merge(run.start, repo.path)


def test_what_the_user_has_already_done_by_hand_is_no_clash(repo, dispatch):
    run = dispatch()
    run.deliver("Fix", {"app.py": lines(a="fix"), "test.py": "test\n"})
    repo.write({"app.py": lines(a="fix")})
    merged = merge(run.start, repo.path)
    assert (merged.how, merged.files) == (MergeMode.APPLY, ("test.py",))


@pytest.mark.slow
@pytest.mark.parametrize("how", MergeMode)
def test_a_submodule_that_the_run_moved_is_named_and_left_alone(repo, library, dispatch, how):
    run = dispatch()
    inside = Repo(run.path / "lib").commit("Inside", {"outer.py": "moved\n"})
    run.deliver("Point at it")
    assert f"lib at {inside[:12]}" in merge(run.start, repo.path, how).summary
    assert repo.read("lib/outer.py") == "outer\n"
