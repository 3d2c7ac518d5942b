import shutil

import pytest

from harness.repos import Repo
from neo_tui.config.errors import NeoError
from neo_tui.runs.clone.create import create_clone
from neo_tui.runs.clone.removal import delete_run_refs, describe_unsaved_work, remove_clone
from neo_tui.runs.cluster import mirror


def stash(run):
    run.write({"README.md": "idea"})
    run.git("stash", "-q")


def branch(run):
    run.git("switch", "-qc", "idea")
    run.commit("Idea")
    run.git("switch", "-q", "-")


def nested(run):
    Repo.create(run.path / "nested").commit("Inside")
    run.deliver("Point at it")


@pytest.mark.parametrize(
    ("act", "words"),
    [
        (lambda run: run.commit("Unfetched"), "commits or stashes"),
        (stash, "commits or stashes"),
        (branch, "commits or stashes"),
        (lambda run: run.write({"new.py": ""}), r"uncommitted work \(new.py\)"),
        (nested, r"nested repositories \(nested/\)"),
        (lambda run: shutil.rmtree(run.path / ".git"), "could not be checked"),
    ],
)
def test_only_force_removes_work_that_is_nowhere_else(dispatch, act, words):
    run = dispatch()
    act(run)
    with pytest.raises(NeoError, match=words):
        remove_clone(run.clone)
    assert (run.path / "README.md").exists()
    remove_clone(run.clone, force=True)
    assert list(run.path.parent.iterdir()) == []


@pytest.mark.slow
def test_work_in_a_submodule_counts(library, dispatch):
    run = dispatch()
    assert describe_unsaved_work(run.clone) == []
    Repo(run.path / "lib").commit("Inside")
    run.deliver("Point at it")
    run.write({"lib/deep/inner.py": "edited"})
    assert describe_unsaved_work(run.clone) == [
        "uncommitted work (lib/deep/inner.py)",
        "commits or stashes in lib that are not in your repository",
    ]


def test_a_clone_whose_work_is_home_can_go_and_come_back(dispatch):
    run = dispatch()
    run.deliver("Fix", {"fix.py": "fix", "node_modules/cache/file": ""})
    (run.path / "node_modules/cache").chmod(0o500)
    remove_clone(run.clone)
    remove_clone(run.clone)
    assert list(run.path.parent.iterdir()) == []
    create_clone(run.start, run.path)
    assert run.read("fix.py") == "fix"


def test_refs_are_forgotten_unless_they_alone_hold_work(repo, dispatch):
    run = dispatch()
    stash(run)
    tip = run.deliver("Fix").tip
    assert delete_run_refs(run.start) == [f"refs/neo/runs/r1/aside/{run.git('rev-parse', 'stash')}"]
    assert delete_run_refs(run.start, force=True) == []
    assert (repo.git("for-each-ref", "refs/neo"), repo.git("rev-parse", "neo/fix")) == ("", tip)


def test_a_run_that_returns_to_a_node_keeps_its_earlier_clone():
    mirror.reset_run_folder("r1")
    Repo(mirror.run_folder("r1")).write({"mark": "first", "clone/idea.py": "only copy"})
    mirror.reset_run_folder("r1")
    assert list(mirror.run_folder("r1").iterdir()) == []
    assert (mirror.run_folder("r1-first") / "clone/idea.py").read_text() == "only copy"
