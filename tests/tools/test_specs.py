import msgspec

from neo_tui.tools.bash import Bash
from neo_tui.tools.edit_file import EditFile
from neo_tui.tools.glob import Glob
from neo_tui.tools.grep import Grep
from neo_tui.tools.jobs import Jobs
from neo_tui.tools.read_file import ReadFile
from neo_tui.tools.write_file import WriteFile


def test_the_file_and_shell_tools_add_little_to_each_request(workspace, seen):
    tools = [tool(workspace, seen) for tool in (ReadFile, WriteFile, EditFile)]
    tools += [tool(workspace) for tool in (Grep, Glob, Bash, Jobs)]
    assert len(msgspec.json.encode([tool.spec() for tool in tools])) < 3_600


def test_needs_add_little_to_the_shell_tool(workspace):
    needs = Bash(workspace).spec()["input_schema"]["properties"]["needs"]
    assert len(msgspec.json.encode({"needs": needs})) <= 450
