"""A background job can swap a link after the gate has judged a path."""

import pytest
from msgspec.structs import replace

from neo_tui.tools import file_io
from neo_tui.tools.file_change import WriteFileTool
from neo_tui.tools.glob import GlobTool
from neo_tui.tools.grep import GrepTool
from neo_tui.tools.read_file import ReadFileTool
from neo_tui.tools.tool import ToolError


@pytest.mark.parametrize(
    ("kind", "arguments"),
    [
        (ReadFileTool, {"path": "docs/a"}),
        (WriteFileTool, {"path": "docs/b", "content": "x"}),
        (GrepTool, {"path": "docs", "pattern": "."}),
        (GlobTool, {"pattern": "docs/*"}),
    ],
)
async def test_a_swap_before_the_run_is_noticed(
    workspace, seen, permit, repo, home, kind, arguments
):
    (home / "a").write_text("hush")
    tool = kind(workspace) if kind in (GrepTool, GlobTool) else kind(workspace, seen)
    args = tool.parse(arguments)
    permit = replace(permit, action=await workspace.tool_action(tool, args))
    (repo.path / "docs").symlink_to(home)
    with pytest.raises(ToolError, match="now leads elsewhere"):
        await workspace.run_tool(tool, args, permit)
    assert not (home / "b").exists()


@pytest.mark.parametrize("name", ["folder/a", "file"])
def test_a_swap_at_the_last_moment_is_not_followed(repo, home, name):
    (home / "a").write_text("hush")
    (repo.path / "folder").symlink_to(home)
    (repo.path / "file").symlink_to(home / "a")
    with pytest.raises(OSError):
        file_io.read_head(repo.path / name)
    with pytest.raises(ToolError, match="Cannot write"):
        file_io.write(repo.path / name, b"x")
    assert (home / "a").read_text() == "hush"
