import dataclasses
import os

import pytest
from msgspec.structs import replace

from neo_tui.config.paths import Project
from neo_tui.repo.git import GitError
from neo_tui.runs.clone.clone import commit_leftovers
from neo_tui.runs.clone.removal import describe_unsaved_work
from neo_tui.runs.clone.sources import find_alternates
from neo_tui.runs.clone.sync import fetch_run_commits
from neo_tui.safety.clone_project import source_link
from neo_tui.safety.sandbox.bubblewrap import Bubblewrap
from neo_tui.safety.sandbox.policy import PathMode, SandboxPolicy
from neo_tui.safety.sandbox.sandbox import Sandbox


@pytest.fixture
async def run(library, dispatch, tmp_path):
    run = dispatch()
    sandbox = Sandbox(Project.at(run.path))
    try:
        if not isinstance((await sandbox.state()).backend, Bubblewrap):
            (pytest.fail if os.getenv("CI") == "true" else pytest.skip)("needs bubblewrap")
        (tmp_path / "temp").mkdir()
        paths = dict.fromkeys(find_alternates(run.start), PathMode.READ) | {
            run.path: PathMode.WRITE
        }
        links = {source_link(run.path): run.start.git.folder}
        sandboxed = await sandbox.open(SandboxPolicy(tmp_path / "temp", paths, links=links))
        with sandboxed.network:
            yield dataclasses.replace(
                run, clone=replace(run.clone, prefix=sandboxed.prefix, env=sandboxed.env)
            )
    finally:
        await sandbox.close()


@pytest.mark.slow
async def test_work_comes_home_through_the_sandbox(repo, run):
    run.write({"fix.py": "fix\n"})
    commit_leftovers(run.clone, "Fix")
    assert describe_unsaved_work(run.clone) != []
    fetch_run_commits(run.clone)
    assert (repo.git("show", "neo/fix:fix.py"), describe_unsaved_work(run.clone)) == ("fix", [])


async def test_git_in_the_clone_cannot_write_to_what_it_borrows(repo, run):
    with pytest.raises(GitError, match="Read-only"):
        run.clone.git().run("config", "--file", str(repo.path / ".git/objects/new"), "a.b", "c")


async def test_a_command_that_hangs_in_the_sandbox_is_ended(run):
    os.mkfifo(run.path / "pipe")
    with pytest.raises(GitError, match="took over"):
        replace(run.clone.git(), timeout=1).run("hash-object", "pipe")
