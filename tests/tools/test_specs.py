import msgspec

from neo_tui.tools.bash import BashTool, JobsTool
from neo_tui.tools.file_change import EditFileTool, WriteFileTool
from neo_tui.tools.glob import GlobTool
from neo_tui.tools.grep import GrepTool
from neo_tui.tools.read_file import ReadFileTool


def test_the_file_and_shell_tools_add_little_to_each_request(workspace, seen):
    tools = [tool(workspace, seen) for tool in (ReadFileTool, WriteFileTool, EditFileTool)]
    tools += [tool(workspace) for tool in (GrepTool, GlobTool, BashTool, JobsTool)]
    assert len(msgspec.json.encode([tool.spec() for tool in tools])) < 3_600


def test_needs_add_little_to_the_shell_tool(workspace):
    needs = BashTool(workspace).spec()["input_schema"]["properties"]["needs"]
    assert len(msgspec.json.encode({"needs": needs})) <= 450
