import pytest

from neo_tui.tools.bash import BashTool
from neo_tui.tools.grep import GrepTool
from neo_tui.tools.mcp.tools import McpCallTool
from neo_tui.tools.read_file import ReadFileTool
from neo_tui.tools.synonyms import normalize
from neo_tui.tools.tool import ToolError
from neo_tui.tools.workflow import WorkflowTool

BASH, GREP, READ = BashTool(None), GrepTool(None), ReadFileTool(None, None)
WORKFLOW, MCP = WorkflowTool(None), McpCallTool(None)


@pytest.mark.parametrize(
    ("tool", "sent", "meant"),
    [
        (READ, {"file_path": "a"}, {"path": "a"}),
        (READ, {"filePath": "a", "path": None}, {"path": "a"}),
        (BASH, {"cmd": "ls", "description": "List"}, {"command": "ls"}),
        (BASH, {"run_in_background": True}, {"background": True}),
        (BASH, {"needs": "git"}, {"needs": ["git"]}),
        (BASH, {"timeout": 120_000}, {"timeout": 120}),
        (BASH, {"timeout": 3_000}, {"timeout": 3_000}),
        (BASH, {"timeout_ms": 500}, {"timeout": 0.5}),
        (GREP, {"-i": True, "-n": True}, {"ignore_case": True}),
        (GREP, {"output_mode": "files_with_matches"}, {"files_only": True}),
        (
            WORKFLOW,
            {"todos": [{"content": "a", "status": "in_progress", "activeForm": "A"}]},
            {"items": [{"text": "a", "status": "running"}]},
        ),
        (MCP, {"arguments": {"file_path": "a"}}, {"arguments": {"file_path": "a"}}),
    ],
)
def test_an_obvious_synonym_is_taken(tool, sent, meant):
    assert normalize(sent, tool.schema()) == meant


@pytest.mark.parametrize(
    ("tool", "sent", "problem"),
    [
        (BASH, {"command": "rm a", "cwd": "b"}, "`cwd`. bash takes command, timeout?, background?"),
        (BASH, {"command": "ls", "timeout": 7_200}, "<= 3600"),
        (BASH, {"command": "ls", "timeout_seconds": 5_000}, "<= 3600"),
        (BASH, {"cmd": "rm a", "command": "ls"}, "unknown field `cmd`"),
        (READ, {"file": "a", "file_path": "b"}, "unknown field `file_path`"),
        (GREP, {"pattern": "a", "-c": True}, "unknown field `-c`"),
        (GREP, {"pattern": "a", "output_mode": "count"}, "unknown field `output_mode`"),
        (WORKFLOW, {"items": [{"text": "a", "status": "so-so"}]}, "[{text, status?: done|failed|"),
    ],
)
def test_what_could_change_the_meaning_is_refused_with_the_valid_arguments(tool, sent, problem):
    with pytest.raises(ToolError) as refused:
        tool.parse(normalize(sent, tool.schema()))
    assert problem in str(refused.value)
