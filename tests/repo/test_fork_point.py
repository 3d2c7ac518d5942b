import shlex
from subprocess import CalledProcessError, run

import pytest

from harness.repos import Repo
from neo_tui.config.errors import NeoError
from neo_tui.repo.changes import read_changes, read_changes_or_uncommitted
from neo_tui.repo.diff import FileFlag
from neo_tui.repo.fork_point import BaseReason, NoBaseError


def work(repo, *names):
    """One commit for each name, adding a file of that name."""
    for name in names:
        repo.commit(name, {name: f"{name}\n"})


def branch(repo, name, start, *names):
    repo.git("switch", "-q", "--no-track", "-c", name, start)
    work(repo, *names)


def clone(repo, *options):
    path = repo.path.with_name("clone")
    repo.git("clone", "-q", *options, repo.path.as_uri(), str(path))
    return Repo(path)


def seen(repo, base=None):
    changes = read_changes(repo.path, base)
    return changes.fork.base, [file.path for file in changes.files]


@pytest.mark.parametrize("default", ["main", "master", "trunk", "develop"])
def test_with_no_remote_later_work_on_the_default_branch_is_left_out(repo, default):
    repo.git("branch", "-M", default)
    branch(repo, "feature", default, "one", "two")
    repo.git("switch", "-q", default)
    work(repo, "theirs")
    repo.git("switch", "-q", "feature")
    assert seen(repo) == (default, ["one", "two"])
    assert [commit.subject for commit in read_changes(repo.path).commits] == ["two", "one"]


def test_the_remote_names_the_default_branch(repo):
    branch(repo, "develop", "main", "theirs")
    local = clone(repo)
    local.git("branch", "main", "origin/main")
    branch(local, "feature", "develop", "mine")
    assert seen(local) == ("develop", ["mine"])
    assert read_changes(local.path).fork.reason is BaseReason.DEFAULT


@pytest.mark.parametrize("base", [None, "main"])
def test_a_local_main_behind_its_remote_is_passed_over(repo, base):
    local = clone(repo)
    work(repo, "theirs")
    local.git("fetch", "-q")
    branch(local, "feature", "origin/main", "mine")
    assert seen(local, base) == ("origin/main", ["mine"])


def test_a_local_main_ahead_of_its_remote_is_the_base(repo):
    local = clone(repo)
    work(local, "unpushed")
    branch(local, "feature", "main", "mine")
    assert seen(local) == ("main", ["mine"])


def test_the_branchs_own_remote_copy_is_not_the_base(repo):
    local = clone(repo)
    branch(local, "feature", "main", "pushed")
    local.git("push", "-qu", "origin", "feature")
    work(local, "unpushed")
    assert seen(local) == ("main", ["pushed", "unpushed"])


def test_main_merged_into_the_branch_is_left_out(repo):
    branch(repo, "feature", "main", "mine")
    repo.git("switch", "-q", "main")
    work(repo, "theirs")
    repo.git("switch", "-q", "feature")
    repo.git("merge", "-q", "-m", "Merge", "main")
    assert seen(repo) == ("main", ["mine"])
    assert [commit.subject for commit in read_changes(repo.path).commits] == ["Merge", "mine"]


@pytest.fixture
def stack(repo):
    branch(repo, "lower", "main", "low1", "low2")
    branch(repo, "upper", "lower", "mine")
    return repo


def test_a_stacked_branch_is_compared_with_the_nearest_below_it(stack):
    assert seen(stack) == ("lower", ["mine"])
    assert read_changes(stack.path).fork.reason is BaseReason.STACKED
    branch(stack, "top", "upper")
    stack.write({"draft": "draft\n"})
    assert seen(stack) == ("upper", ["draft"])


@pytest.mark.parametrize("catch_up", [(), ("merge", "-q", "--no-edit"), ("rebase", "-q")])
def test_a_parent_that_moved_on_is_still_the_base(stack, catch_up):
    stack.git("switch", "-q", "lower")
    work(stack, "low3")
    stack.git("switch", "-q", "upper")
    if catch_up:
        stack.git(*catch_up, "lower")
    assert seen(stack) == ("lower", ["mine"])


def test_a_parent_that_was_amended_is_still_the_base(stack):
    stack.git("switch", "-q", "lower")
    stack.git("commit", "-q", "--amend", "-m", "Reworded")
    stack.git("switch", "-q", "upper")
    assert seen(stack) == ("lower", ["mine"])


def test_a_stack_is_found_without_reflogs(stack):
    stack.git("reflog", "expire", "--expire=all", "--all")
    assert seen(stack) == ("lower", ["mine"])
    stack.git("switch", "-q", "lower")
    assert seen(stack) == ("main", ["low1", "low2"])


def test_a_stack_is_found_in_a_fresh_clone(stack):
    stack.git("switch", "-q", "main")
    local = clone(stack)
    local.git("switch", "-q", "lower")
    local.git("switch", "-q", "upper")
    assert seen(local) == ("lower", ["mine"])


def test_a_sibling_is_not_the_base(stack):
    branch(stack, "a-sibling", "lower", "sibling")
    stack.git("branch", "an-empty-sibling", "lower")
    stack.git("switch", "-q", "upper")
    assert seen(stack) == ("lower", ["mine"])


def test_a_child_or_a_backup_is_not_the_base(stack):
    stack.git("switch", "-q", "lower")
    stack.git("branch", "backup")
    work(stack, "low3")
    assert seen(stack) == ("main", ["low1", "low2", "low3"])


def test_a_child_merged_back_is_part_of_the_work(stack):
    stack.git("switch", "-q", "lower")
    stack.git("merge", "-q", "upper")
    work(stack, "low3")
    assert seen(stack) == ("main", ["low1", "low2", "low3", "mine"])


def test_a_commit_moved_off_the_wrong_branch_is_part_of_the_work(stack):
    branch(stack, "right", "upper", "more")
    stack.git("switch", "-q", "upper")
    stack.git("reset", "-q", "--hard", "lower")
    stack.git("switch", "-q", "right")
    assert seen(stack) == ("lower", ["mine", "more"])


def test_a_detached_head_shows_the_work_of_the_branch_it_is_on(stack):
    stack.git("switch", "-q", "--detach", "upper")
    assert seen(stack) == ("lower", ["mine"])
    stack.git("switch", "-q", "--detach", "lower~")
    assert seen(stack) == ("main", ["low1"])


def test_a_given_base_wins(stack):
    assert seen(stack, "main") == ("main", ["low1", "low2", "mine"])
    assert seen(stack, "HEAD~2") == ("HEAD~2", ["low2", "mine"])
    assert seen(stack, "HEAD") == ("HEAD", [])


@pytest.mark.parametrize("base", ["mian", "--output=x", "a\0b", "main..HEAD", "^main"])
def test_an_unknown_base_is_named(repo, base):
    with pytest.raises(NeoError, match="No branch, tag or commit is named"):
        read_changes(repo.path, base)


def test_an_upstream_that_is_not_set_is_explained(repo):
    """By git itself where it has words for it. A recent one has none under `--quiet`."""
    with pytest.raises(NeoError, match=r"no upstream configured for branch 'main'|named '@\{u\}'"):
        read_changes(repo.path, "@{u}")


def test_a_branch_named_like_an_option_is_only_a_name(repo):
    repo.git("update-ref", "refs/heads/--help", "HEAD")
    repo.git("symbolic-ref", "HEAD", "refs/heads/--help")
    work(repo, "helpful")
    assert seen(repo) == ("main", ["helpful"])
    branch(repo, "feature", "HEAD", "mine")
    assert seen(repo) == seen(repo, "--help") == ("--help", ["mine"])


def test_a_tag_or_file_named_like_the_base_does_not_confuse(repo):
    branch(repo, "feature", "main", "main", "HEAD")
    repo.git("tag", "main")
    assert seen(repo) == ("main", ["HEAD", "main"])


def test_a_linked_worktree_shows_its_own_branch(repo, tmp_path):
    repo.git("worktree", "add", "-q", "-b", "side", str(tmp_path / "side"))
    side = Repo(tmp_path / "side")
    work(side, "mine")
    side.write({"draft": "draft\n"})
    repo.write({"elsewhere": "elsewhere\n"})
    assert seen(side) == ("main", ["draft", "mine"])


def test_on_the_default_branch_the_work_is_what_was_not_pushed(repo):
    local = clone(repo)
    work(repo, "theirs")
    local.git("fetch", "-q")
    work(local, "unpushed")
    local.write({"draft": "draft\n"})
    assert seen(local) == ("origin/main", ["draft", "unpushed"])


def test_on_the_default_branch_with_no_remote_the_work_is_what_is_uncommitted(repo):
    repo.write({"draft": "draft\n"})
    assert seen(repo) == ("HEAD", ["draft"])


def test_with_no_commits_every_file_is_new(tmp_path):
    repo = Repo.create(tmp_path)
    repo.write({"a": "a\n", "b": "b\n"})
    assert seen(repo) == ("an empty tree", ["a", "b"])
    repo.git("add", "a")
    assert seen(repo) == ("an empty tree", ["a", "b"])


def test_an_orphan_branch_owns_all_its_files(repo):
    repo.git("switch", "-q", "--orphan", "pages")
    work(repo, "index.html")
    assert seen(repo) == ("main", ["index.html"])
    assert read_changes(repo.path).fork.reason is BaseReason.UNRELATED


def follow_the_remedy(local):
    with pytest.raises(NoBaseError) as refusal:
        read_changes(local.path)
    run(str(refusal.value).split("`")[1], shell=True, cwd=local.path, check=True)


@pytest.mark.parametrize("name", ["feature", "develop"])
@pytest.mark.parametrize("checked_out_there", ["main", None])
@pytest.mark.parametrize(
    "options", ["--depth=1", "--depth=1 --no-single-branch", "--single-branch"]
)
def test_a_clone_that_lacks_the_base_names_the_fetch_that_fixes_it(
    repo, options, checked_out_there, name
):
    branch(repo, name, "main", "one", "two")
    repo.git("switch", "-q", checked_out_there or name)
    local = clone(repo, f"--branch={name}", *options.split())
    follow_the_remedy(local)
    assert seen(local) == ("origin/main", ["one", "two"])


def ci_checkout(repo, refspec, *options):
    """Fetch one ref into an empty repository and detach at it, as CI services do."""
    local = Repo.create(repo.path.with_name("ci"))
    local.git("remote", "add", "origin", repo.path.as_uri())
    local.git("fetch", "-q", *options, "origin", refspec)
    local.git("switch", "-q", "--detach", "FETCH_HEAD")
    return local


@pytest.mark.parametrize("options", [(), ("--depth=1",)])
@pytest.mark.parametrize(
    "refspec",
    [
        "feature",
        "refs/pull/1/merge",
        "+refs/pull/1/merge:refs/remotes/pull/1/merge",
        "+refs/heads/feature:refs/remotes/origin/feature",
    ],
)
def test_a_detached_checkout_in_ci_names_the_fetch_that_fixes_it(repo, refspec, options):
    branch(repo, "feature", "main", "one", "two")
    repo.git("switch", "-q", "--detach", "main")
    repo.git("merge", "-q", "--no-ff", "-m", "Merge", "feature")
    repo.git("update-ref", "refs/pull/1/merge", "HEAD")
    repo.git("switch", "-q", "main")
    local = ci_checkout(repo, refspec, *options)
    follow_the_remedy(local)
    assert seen(local) == ("origin/main", ["one", "two"])


@pytest.mark.parametrize(
    ("variable", "value"),
    [("GITHUB_BASE_REF", "release"), ("SYSTEM_PULLREQUEST_TARGETBRANCH", "refs/heads/release")],
)
def test_the_target_that_ci_names_is_the_base(repo, monkeypatch, variable, value):
    branch(repo, "release", "main", "theirs")
    branch(repo, "feature", "release", "mine")
    local = ci_checkout(repo, "feature")
    local.git("fetch", "-q", "origin", "main")
    monkeypatch.setenv(variable, value)
    follow_the_remedy(local)
    assert seen(local) == ("origin/release", ["mine"])


def test_a_default_branch_with_an_unusual_name_is_asked_for(repo):
    repo.git("branch", "-M", "production")
    local = clone(repo)
    local.git("remote", "set-head", "origin", "--delete")
    branch(local, "feature", "production", "mine")
    local.git("push", "-qu", "origin", "feature")
    follow_the_remedy(local)
    assert seen(local) == ("production", ["mine"])


def test_with_no_remote_an_unusual_default_branch_is_named_in_the_settings(repo):
    repo.git("branch", "-M", "production")
    assert seen(repo) == ("HEAD", [])
    branch(repo, "feature", "production", "mine")
    with pytest.raises(NoBaseError, match=r"git config init\.defaultBranch NAME"):
        read_changes(repo.path)
    repo.git("config", "init.defaultBranch", "production")
    assert seen(repo) == ("production", ["mine"])


def test_a_shallow_clone_of_the_default_branch_truly_has_no_changes(repo):
    work(repo, "one")
    assert seen(clone(repo, "--depth=1")) == ("origin/main", [])


def test_a_server_is_believed_about_its_default_branch(repo):
    branch(repo, "next", "main", "theirs")
    local = clone(repo)
    local.git("remote", "set-url", "origin", "git@example.invalid:acme/shop.git")
    assert seen(local) == ("origin/next", [])


def test_with_no_base_a_person_can_still_browse_uncommitted_work(repo):
    branch(repo, "feature", "main", "mine")
    local = clone(repo, "--depth=1")
    with pytest.raises(NoBaseError):
        read_changes_or_uncommitted(local.path)
    local.write({"draft": "draft\n"})
    changes = read_changes_or_uncommitted(local.path)
    assert [file.path for file in changes.files] == ["draft"]
    assert "Only uncommitted work" in changes.caveat and "--unshallow" in changes.caveat


def test_a_partial_clone_fetches_nothing_and_names_the_command_that_does(repo):
    branch(repo, "feature", "main")
    repo.commit("Rename the shop", {"README.md": "# Shed\n"})
    repo.git("switch", "-q", "main")
    repo.git("config", "uploadpack.allowFilter", "true")
    local = clone(repo, "--filter=blob:none", "--branch=feature")
    with pytest.raises(NeoError, match="partial clone") as refusal:
        read_changes(local.path)
    local.git(*shlex.split(str(refusal.value).split("`")[-2])[1:])
    assert seen(local) == ("origin/main", ["README.md"])


@pytest.mark.parametrize("operation", ["merge", "rebase"])
def test_an_unfinished_merge_or_rebase_shows_only_the_branchs_side(repo, operation):
    branch(repo, "feature", "main", "mine")
    repo.commit("Ours", {"README.md": "# Ours\n"})
    repo.git("switch", "-q", "main")
    repo.commit("Theirs", {"README.md": "# Theirs\n", "theirs": "theirs\n"})
    repo.git("switch", "-q", "feature")
    with pytest.raises(CalledProcessError):
        repo.git(operation, "main")

    changes = read_changes(repo.path)
    assert (changes.branch, changes.unfinished) == ("feature", operation)
    assert seen(repo) == ("main", ["README.md", "mine"])
    assert changes.files[0].flags == {FileFlag.CONFLICTED}
    assert "+<<<<<<<" in changes.files[0].diff
