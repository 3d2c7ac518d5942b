"""The tools of a session. A new tool is one file, and one line here."""

from collections.abc import Callable
from functools import cache, partial
from typing import TYPE_CHECKING, Any

from neo_tui.session.entries import Steps
from neo_tui.session.memory_tool import MemoryTool
from neo_tui.session.reviews import record_review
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
from neo_tui.tools.tool import Tool
from neo_tui.tools.web.fetch import Fetch
from neo_tui.tools.workflow import Workflow
from neo_tui.tools.write_file import WriteFile

if TYPE_CHECKING:
    from neo_tui.session.session import Session

Maker = Callable[["Session"], Tool[Any] | None]


@cache
def toolbox() -> dict[str, Maker]:
    """How a session makes each tool. It gets nothing for one that it has no use for."""
    return {
        ReadFile.name: lambda it: ReadFile(it.wiring.workspace, it.seen),
        WriteFile.name: lambda it: WriteFile(it.wiring.workspace, it.seen),
        EditFile.name: lambda it: EditFile(it.wiring.workspace, it.seen),
        Grep.name: lambda it: Grep(it.wiring.workspace),
        Glob.name: lambda it: Glob(it.wiring.workspace),
        Bash.name: lambda it: Bash(it.wiring.workspace),
        Jobs.name: lambda it: Jobs(it.wiring.workspace),
        Changes.name: lambda it: Changes(
            it.wiring.workspace, it.wiring.config.place, it.wiring.approvals.gate.distrust
        ),
        Findings.name: lambda it: Findings(it.wiring.workspace, partial(record_review, it)),
        Workflow.name: lambda it: Workflow(lambda checklist: it.record(Steps(checklist))),
        LoadSkill.name: lambda it: LoadSkill(it.wiring.skills.found),
        Ask.name: lambda it: Ask(it.wiring.approvals.consult),
        MemoryTool.name: MemoryTool,
        Fetch.name: lambda it: Fetch(it.wiring.masker),
        McpFind.name: lambda it: (
            McpFind(it.wiring.servers, it.alert) if it.wiring.servers else None
        ),
        McpCall.name: lambda it: McpCall(it.wiring.servers) if it.wiring.servers else None,
        # A subagent starts nothing, so there is an end to them.
        Subagent.name: lambda it: Subagent(it) if it.top is it else None,
    }


def tools_of(session: "Session") -> list[Tool[Any]]:
    wiring, role = session.wiring, session.role
    makers = [make for name, make in toolbox().items() if not role or name in role.tools]
    if session.top is session:
        makers += wiring.extra_tools
        for problem in (*wiring.config.problems, *wiring.roles.problems):
            session.alert(problem)
    return [tool for make in makers if (tool := make(session))]
