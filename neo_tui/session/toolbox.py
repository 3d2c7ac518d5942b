"""The tools of a session. A new tool is one file, and one line here."""

from typing import TYPE_CHECKING, Any

from neo_tui.session.entries import Report, Steps
from neo_tui.session.memory_tool import MemoryTool
from neo_tui.session.subagent import Subagent
from neo_tui.tools.ask import Ask
from neo_tui.tools.bash import Bash
from neo_tui.tools.changes import Changes
from neo_tui.tools.edit_file import EditFile
from neo_tui.tools.findings import Findings
from neo_tui.tools.glob import Glob
from neo_tui.tools.grep import Grep
from neo_tui.tools.jobs import Jobs
from neo_tui.tools.mcp.call import McpCall
from neo_tui.tools.mcp.find import McpFind
from neo_tui.tools.read_file import ReadFile
from neo_tui.tools.skill import LoadSkill
from neo_tui.tools.tool import Tool, ToolError
from neo_tui.tools.web.fetch import Fetch
from neo_tui.tools.workflow import Workflow
from neo_tui.tools.write_file import WriteFile

if TYPE_CHECKING:
    from neo_tui.session.session import Session


def tools_of(session: "Session") -> list[Tool[Any]]:
    workspace, seen = session.wiring.workspace, session.seen
    tools: list[Tool[Any]] = [
        ReadFile(workspace, seen),
        WriteFile(workspace, seen),
        EditFile(workspace, seen),
        Grep(workspace),
        Glob(workspace),
        Bash(workspace),
        Jobs(workspace),
        Changes(workspace, session.wiring.config.place),
        Findings(workspace, lambda *found: _report(session, Report(*found))),
        Workflow(lambda checklist: session.record(Steps(checklist))),
        LoadSkill(session.wiring.skills.found),
        Ask(session.wiring.approvals.consult),
        MemoryTool(session),
        Fetch(session.wiring.masker),
    ]
    if servers := session.wiring.servers:
        tools += [McpFind(servers, session.top.alert), McpCall(servers)]
    on_top = session.top is session  # A subagent starts nothing, so there is an end to them.
    if on_top:
        for problem in (*session.wiring.config.problems, *session.wiring.roles.problems):
            session.alert(problem)
        tools.append(Subagent(session))
    if session.role:
        tools = [tool for tool in tools if tool.name in session.role.tools]
    return tools + [make(session) for make in session.wiring.extra_tools if on_top]


def _report(session: "Session", report: Report) -> None:
    most = session.role and session.role.max_findings
    if most and len(report.findings) > most:
        raise ToolError(f"Nothing was recorded. Send only the worst {most} findings.")
    session.record(report)
