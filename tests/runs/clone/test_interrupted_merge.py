"""A merge is whole or absent, however it is stopped."""

import os
import shutil
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import msgspec
import pytest

from harness.runs import eventually
from neo_tui.config.errors import NeoError
from neo_tui.runs.clone.merge import MergeMode, merge

MERGE = """
import signal, sys, pathlib, msgspec
signal.signal(signal.SIGINT, signal.default_int_handler)
from neo_tui.runs.clone.merge import MergeMode, StartPoint, merge
start = msgspec.json.decode(sys.argv[1], type=StartPoint)
print(merge(start, pathlib.Path(), MergeMode(sys.argv[2])).summary)
"""
OLD = {"a.txt": "old\n", "gone.txt": "old\n", "m.gate": "old\n", "z.txt": "old\n"}
NEW = {"a.txt": "new\n", "b/new.txt": "new\n", "m.gate": "new\n", "z.txt": "new\n"}


@pytest.fixture
def run(repo, dispatch):
    repo.commit("Old", OLD)
    run = dispatch()
    run.git("rm", "-q", "gone.txt")
    run.deliver("New", NEW)
    return run


@pytest.fixture
def gate(repo, tmp_path):
    """A folder that steers a git which stops half way through the checkout, until `open` exists."""
    folder = tmp_path / "gate"
    folder.mkdir()
    (folder / "git").write_text(
        f"""#!/bin/sh
case "$*" in *" merge --quiet"*|*" read-tree -m -u"*)
    [ -e {folder}/open ] || exec {shutil.which("git")} -c core.attributesFile={folder}/attributes \\
        -c filter.gate.smudge="sh {folder}/wait $$ $PPID" "$@"
esac
exec {shutil.which("git")} "$@"
"""
    )
    (folder / "git").chmod(0o755)
    (folder / "attributes").write_text("*.gate filter=gate\n")
    (folder / "wait").write_text(
        f"echo $@ > {folder}/draft; mv {folder}/draft {folder}/pids\n"
        f"until [ -e {folder}/open ]; do sleep 0.02; done; cat\n"
    )
    yield folder
    (folder / "open").touch()


def halfway(repo, run, gate, how):
    process = subprocess.Popen(
        [sys.executable, "-c", MERGE, msgspec.json.encode(run.start), how],
        cwd=repo.path,
        env=os.environ | {"PATH": f"{gate}:{os.environ['PATH']}"},
        stdout=subprocess.PIPE,
        text=True,
        start_new_session=True,
    )
    eventually((gate / "pids").exists)
    assert (repo.read("a.txt"), repo.read("z.txt")) == ("new\n", "old\n")
    return process


def kill_everything(process, gate):
    git, its_parent = map(int, (gate / "pids").read_text().split())
    for group in (process.pid, its_parent, git):
        os.killpg(group, signal.SIGKILL)
    process.communicate()


def files(repo):
    paths = [path.relative_to(repo.path) for path in repo.path.rglob("*") if path.is_file()]
    names = [str(path) for path in paths if path.parts[0] not in (".git", "README.md")]
    return {name: repo.read(name) for name in names}


@pytest.mark.parametrize(
    ("how", "number"),
    [
        (MergeMode.COMMITS, signal.SIGINT),
        (MergeMode.APPLY, signal.SIGINT),
        (MergeMode.SQUASH, signal.SIGTERM),
        (MergeMode.COMMITS, signal.SIGHUP),
        (MergeMode.APPLY, signal.SIGKILL),
    ],
)
def test_a_merge_that_has_begun_outlasts_any_signal_to_neo(repo, run, gate, how, number):
    process = halfway(repo, run, gate, how)
    while process.returncode is None:  # After the first Ctrl+C, neo still waits for the merge.
        os.killpg(process.pid, number)
        with suppress(subprocess.TimeoutExpired):
            process.communicate(timeout=1)
    (gate / "open").touch()
    assert merge(run.start, repo.path, how).summary == "The run's work is already here."
    assert files(repo) == NEW


@pytest.mark.slow
@pytest.mark.parametrize("how", MergeMode)
def test_a_merge_whose_git_is_killed_is_taken_back(repo, run, gate, state, how):
    before = state()
    process = halfway(repo, run, gate, how)
    os.killpg(int((gate / "pids").read_text().split()[0]), signal.SIGKILL)
    process.communicate()
    assert (process.returncode, state()) == (1, before)
    assert not (repo.path / "b").exists() and not (repo.path / ".git/index.lock").exists()


@pytest.mark.slow
@pytest.mark.parametrize("how", [MergeMode.COMMITS, MergeMode.APPLY])
def test_after_every_process_is_killed_the_next_merge_completes(repo, run, gate, how):
    kill_everything(halfway(repo, run, gate, how), gate)
    repo.write({"m.gate": "ne"})
    assert merge(run.start, repo.path, how).how is how
    assert files(repo) == NEW


@pytest.mark.slow
def test_an_edit_made_after_the_crash_is_not_taken_back(repo, run, gate):
    kill_everything(halfway(repo, run, gate, MergeMode.COMMITS), gate)
    repo.write({"a.txt": "mine\n"})
    with pytest.raises(NeoError, match=r"conflicts with yours in a\.txt\."):
        merge(run.start, repo.path)
    assert files(repo) == OLD | {"a.txt": "mine\n"}


def test_a_branch_that_cannot_move_leaves_the_files_and_the_index_as_they_were(repo, run):
    repo.write({"README.md": "staged\n"})
    repo.git("add", "README.md")
    (repo.path / ".git/refs/heads/main.lock").touch()
    with pytest.raises(NeoError, match=r"(?s)Nothing was merged.*main\.lock"):
        merge(run.start, repo.path)
    assert (files(repo), repo.git("status", "--porcelain")) == (OLD, "M  README.md")


def test_a_disk_without_room_is_refused_before_a_file_changes(repo, run, state, monkeypatch):
    before, usage = state(), shutil.disk_usage(Path())
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage._replace(free=10_000))
    with pytest.raises(NeoError, match="Make room"):
        merge(run.start, repo.path)
    assert state() == before
