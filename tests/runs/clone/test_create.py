import shutil
import subprocess
import sys

import msgspec
import pytest

from harness.repos import Repo
from neo_tui.config.errors import ConfigError, NeoError
from neo_tui.runs.clone.clone import commit_leftovers
from neo_tui.runs.clone.create import create_clone
from neo_tui.runs.clone.merge import merge
from neo_tui.runs.clone.removal import remove_clone
from neo_tui.runs.clone.sources import find_alternates
from neo_tui.runs.clone.start import resolve_start


def names_in(folder):
    return sorted(path.name for path in folder.iterdir())


@pytest.fixture
def cloned(repo, tmp_path):
    def cloned(*options):
        repo.git("config", "uploadpack.allowFilter", "true")
        repo.commit("Second", {"README.md": "second\n", "far/away.py": "far\n"})
        repo.git("clone", "-q", *options, f"file://{repo.path}", str(tmp_path / "copy"))
        return Repo(tmp_path / "copy")

    return cloned


def test_a_clone_borrows_its_objects_and_has_no_remote(repo, dispatch):
    repo.git("tag", "-am", "One", "v1")
    run = dispatch()
    assert run.git("count-objects").startswith("0 objects")
    assert run.git("branch", "--show-current") == "neo/fix"
    assert (run.git("remote"), run.git("describe"), run.git("diff", "origin/main")) == (
        "",
        "v1",
        "",
    )
    assert find_alternates(run.start) == [repo.path / ".git/objects"]


def test_commits_carry_the_sources_identity(repo, dispatch):
    repo.git("config", "user.name", "Zoë at Work")
    run = dispatch()
    run.write({"a.py": ""})
    commit_leftovers(run.clone, "Add")
    assert run.git("log", "-1", "--format=%an %ce") == "Zoë at Work test@example.invalid"


@pytest.mark.parametrize("option", ["--depth=1", "--filter=blob:none"])
def test_shallow_and_partial_sources_work(cloned, dispatch, option):
    source = cloned(option)
    run = dispatch(source=source)
    run.deliver("Fix", {"README.md": "fixed\n"})
    merge(run.start, source.path)
    assert source.read("README.md") == "fixed\n"
    remove_clone(run.clone)


def test_a_source_that_lacks_files_is_refused_with_a_remedy_that_works(cloned, dispatch, tmp_path):
    source = cloned("--filter=blob:none", "--sparse")
    with pytest.raises(NeoError, match="partial clone") as refusal:
        dispatch(source=source)
    assert list((tmp_path / "clones").iterdir()) == []
    subprocess.run(str(refusal.value).split("`")[1], shell=True, cwd=source.path, check=True)
    assert dispatch(source=source).read("far/away.py") == "far\n"


def test_what_the_source_borrows_must_be_readable_too(repo, dispatch, tmp_path):
    repo.git("clone", "-q", "--shared", ".", str(tmp_path / "copy"))
    run = dispatch(source=Repo(tmp_path / "copy"))
    assert find_alternates(run.start)[1:] == [repo.path / ".git/objects"]


def test_a_run_outlasts_the_linked_worktree_that_it_came_from(repo, dispatch, tmp_path):
    repo.git("worktree", "add", "-q", "-b", "side", str(tmp_path / "side"))
    Repo(tmp_path / "side").commit("Side", {"side.py": "side\n"})
    run = dispatch(source=Repo(tmp_path / "side"))
    assert run.read("side.py") == "side\n"
    repo.git("worktree", "remove", str(tmp_path / "side"))
    assert run.deliver("Fix").tip == repo.git("rev-parse", "neo/fix")


def test_submodules_are_there_without_the_network(repo, library, dispatch):
    run = dispatch()
    assert (run.read("lib/deep/inner.py"), run.notes) == ("inner\n", [])
    assert run.git("status", "--porcelain") == ""
    assert len(find_alternates(run.start)) == 3


def test_a_submodule_that_the_user_lacks_is_named(repo, library, dispatch):
    repo.git("submodule", "-q", "deinit", "-f", "lib")
    assert dispatch().read("lib/outer.py") == "outer\n"
    shutil.rmtree(repo.path / ".git/modules")
    assert "empty in the clone: lib" in dispatch().notes[0]


def test_named_ignored_files_are_copied_and_never_committed(repo, dispatch):
    repo.commit("Ignore", {".gitignore": "*.db\ndata/\n"})
    repo.write({"a b.db": "a", "sub/b.db": "b", "data/x/c": "c", "untracked.txt": ""})
    (repo.path / "data/near").symlink_to("x/c")
    run = dispatch(copy=["*.db", "data/", "untracked.txt"])
    assert (run.read("a b.db"), run.read("data/near")) == ("a", "c")
    assert not (run.path / "sub").exists()
    assert run.notes == ["runs.copy found no ignored file for: untracked.txt."]
    run.write({".gitignore": ""})
    commit_leftovers(run.clone, "Ignore nothing")
    assert run.git("ls-files").split() == [".gitignore", "README.md"]


def test_no_environment_is_copied_and_no_link_that_leads_out(repo, dispatch, tmp_path):
    repo.commit("Ignore", {".gitignore": "env\nlinks\nout\n"})
    repo.write({"env/pyvenv.cfg": "", "env/lib/a.py": "", "links/file": "", "../outside/key": ""})
    (repo.path / "links/absolute").symlink_to(repo.path / "README.md")
    (repo.path / "links/relative").symlink_to("../../../shop/README.md")
    (repo.path / "out").symlink_to(tmp_path / "outside")
    run = dispatch(copy=["env", "links", "out", "out/key"])
    assert names_in(run.path) == [".git", ".gitignore", "README.md", "links"]
    assert names_in(run.path / "links") == ["file"]
    named = [note.rpartition(": ")[2] for note in run.notes]
    assert named == ["out/key.", "env.", "links/absolute, links/relative, out."]


@pytest.mark.parametrize("name", ["../outside", "/outside", ""])
def test_a_name_outside_the_repository_is_refused(dispatch, name):
    with pytest.raises(ConfigError, match="inside the repository"):
        dispatch(copy=[name])


KILLED_AT_A_STEP = """
import json, os, sys
from pathlib import Path
from neo_tui.runs.clone.create import create_clone
from neo_tui.runs.clone.start import StartPoint

def die(event, _, steps=iter(range(int(sys.argv[2]), -1, -1))):
    if event == "subprocess.Popen" and not next(steps):
        os.kill(os.getpid(), 9)

sys.addaudithook(die)
create_clone(StartPoint(**json.loads(sys.argv[1])), Path(sys.argv[3]))
"""


@pytest.mark.parametrize("step", [5, 15, 25])
def test_creation_can_be_repeated_after_a_kill(repo, tmp_path, step):
    start, clone = resolve_start(repo.path, "r1", "fix"), Repo(tmp_path / "clones/r1")
    command = [
        sys.executable,
        "-c",
        KILLED_AT_A_STEP,
        msgspec.json.encode(start),
        str(step),
        clone.path,
    ]
    assert subprocess.run(command).returncode == -9
    create_clone(start, clone.path)
    assert names_in(clone.path.parent) == [".r1.state", "r1"]
    assert (clone.git("status", "--porcelain"), clone.read("README.md")) == ("", "# Shop\n")
    clone.write({"work.py": "kept"})
    create_clone(start, clone.path)
    assert clone.read("work.py") == "kept"
