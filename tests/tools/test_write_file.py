import pytest

from neo_tui.tools.file_change import EditFileTool, WriteFileTool
from neo_tui.tools.read_file import ReadFileTool
from neo_tui.tools.read_tracker import ReadTracker
from neo_tui.tools.tool import ToolError


@pytest.fixture
def write(use, workspace, seen):
    return lambda path, content: use(WriteFileTool(workspace, seen), path=path, content=content)


async def test_a_new_file_gets_its_folders_and_can_be_written_again(repo, write):
    output = await write("src/deep/a.py", "one\n")
    assert (output.summary, output.diff) == ("+1 −0", "@@ -0,0 +1 @@\n+one\n")
    assert (await write("src/deep/a.py", "one\n")).summary == "unchanged"
    await write("src/deep/a.py", "two\n")
    assert repo.read("src/deep/a.py") == "two\n"


async def test_an_empty_file_can_be_created(repo, write):
    await write("__init__.py", "")
    assert repo.read("__init__.py") == ""


async def test_only_this_sessions_own_read_permits_overwriting(repo, use, workspace, seen, write):
    await use(ReadFileTool(workspace, ReadTracker()), path="README.md")
    await use(
        EditFileTool(workspace, seen), path="README.md", old_string="Shop", new_string="Store"
    )
    with pytest.raises(ToolError, match="you have not read it"):
        await write("README.md", "gone\n")
    assert repo.read("README.md") == "# Store\n"


async def test_a_file_changed_since_the_read_is_kept(repo, use, workspace, seen, write):
    await use(ReadFileTool(workspace, seen), path="README.md")
    repo.write({"README.md": "# Mine\n"})
    with pytest.raises(ToolError, match="changed since you read it"):
        await write("README.md", "gone\n")
    assert repo.read("README.md") == "# Mine\n"


async def test_a_file_created_during_the_question_is_kept(repo, workspace, seen, permit):
    tool = WriteFileTool(workspace, seen)
    args = tool.parse({"path": "a.txt", "content": "theirs"})
    await workspace.tool_action(tool, args)
    repo.write({"a.txt": "mine"})
    with pytest.raises(ToolError, match="you have not read it"):
        await workspace.run_tool(tool, args, permit)
    assert repo.read("a.txt") == "mine"


async def test_a_bom_and_crlf_are_kept(repo, use, workspace, seen, write):
    repo.write({"a.cs": "\ufeffa\r\nb\r\n"})
    await use(ReadFileTool(workspace, seen), path="a.cs")
    assert (await write("a.cs", "a\nc\n")).summary == "+1 −1"
    assert (repo.path / "a.cs").read_bytes() == b"\xef\xbb\xbfa\r\nc\r\n"


async def test_text_that_cannot_be_encoded_is_refused(repo, write):
    with pytest.raises(ToolError, match="surrogate"):
        await write("a.txt", "\ud83d")
    assert not (repo.path / "a.txt").exists()
