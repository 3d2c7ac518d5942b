import pytest

from neo_tui.config.paths import Project, write_private
from neo_tui.safety.clone_project import CloneProject
from neo_tui.tools.tool import ToolError
from neo_tui.tools.workspace import Workspace


async def test_in_a_clone_work_that_runs_git_can_write_nowhere_else(repo, home):
    (root := home / "neo/clones/1").mkdir(parents=True)
    workspace = Workspace(CloneProject.of(root, Project.at(repo.path), ()))
    try:
        if not (state := await workspace.sandbox.state()).backend:
            pytest.skip(state.problem)
        await workspace.call_git(write_private, root / "inside", b"x")
        with pytest.raises(ToolError, match="Cannot write"):
            await workspace.call_git(write_private, home / "outside", b"x")
    finally:
        await workspace.close()
    assert (root / "inside").exists() and not (home / "outside").exists()
