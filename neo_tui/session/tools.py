"""The table of a session's tools, and the `memory` tool."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from typing import TYPE_CHECKING, Any, Literal

from neo_tui.config.format import pluralize
from neo_tui.memory.notes import NoteKind
from neo_tui.memory.search import format_for_model
from neo_tui.memory.writer import NoteFields, NoteWriter, parse_expiry
from neo_tui.session.entries import ChecklistUpdated, NoteForgotten
from neo_tui.session.memory import find_notes
from neo_tui.session.reviews import record_review
from neo_tui.session.subagent import SubagentTool
from neo_tui.tools.ask import AskTool
from neo_tui.tools.bash import BashTool, JobsTool
from neo_tui.tools.changes import ChangesTool
from neo_tui.tools.edit_file import EditFileTool
from neo_tui.tools.findings import FindingsTool
from neo_tui.tools.glob import GlobTool
from neo_tui.tools.grep import GrepTool
from neo_tui.tools.mcp.tools import McpCallTool, McpFindTool
from neo_tui.tools.read_file import ReadFileTool
from neo_tui.tools.skill import SkillTool
from neo_tui.tools.tool import Arguments, Output, Permit, Tool
from neo_tui.tools.web.fetch import FetchTool
from neo_tui.tools.workflow import WorkflowTool
from neo_tui.tools.write_file import WriteFileTool

if TYPE_CHECKING:
    from neo_tui.session.session import Session

MAX_SEARCH_RESULTS = 8


class MemoryArguments(Arguments, frozen=True):
    action: Literal["search", "write", "update", "forget"]
    text: str = ""
    id: str = ""
    type: NoteKind | None = None
    expires: str = ""
    outcome: str = ""


@dataclass(frozen=True)
class MemoryTool(Tool[MemoryArguments]):
    """Notes kept across sessions. Write only what will matter again and is not in the files. A
    focus needs `expires` (2d); a task takes `outcome`."""

    name = "memory"
    arguments = MemoryArguments

    session: "Session"

    def only_reads(self, args: MemoryArguments) -> bool:
        return True  # Notes are not files, so there is nothing to checkpoint or to keep in order.

    async def run(self, args: MemoryArguments, permit: Permit) -> Output:
        match args.action:
            case "search":
                return await self._search(args.text)
            case "write":
                note = self._writer().write(**_note_fields(args))
                return Output(f"Wrote note {note.id}.", f"{note.type} {note.id}")
            case "update":
                note = self._writer().update(args.id, **_note_fields(args))
                return Output(f"Updated note {note.id}.", "updated")
            case "forget":
                note = self._writer().forget(args.id)
                self.session.root_session.record(NoteForgotten(note.id))
                return Output(f"Forgot note {note.id}.", "forgotten")

    async def _search(self, query: str) -> Output:
        project, problems = self.session.runtime.config.project, list[str]()
        notes = await asyncio.to_thread(
            find_notes, project, query, problems.append, MAX_SEARCH_RESULTS
        )
        for problem in problems:
            self.session.alert(problem)
        return Output(
            format_for_model(notes) if notes else "No note matches.", pluralize(len(notes), "note")
        )

    def _writer(self) -> NoteWriter:
        runtime, origin = self.session.runtime, self.session.origin
        where = f"run {origin.run_id}" if origin.run_id else f"session {origin.session_id}"
        author = f"{origin.agent} agent, {where}"
        return NoteWriter(
            runtime.db, runtime.repository, runtime.masker.mask, author, origin.session_id
        )


def _note_fields(args: MemoryArguments) -> NoteFields:
    fields = NoteFields()
    if args.text:
        fields["content"] = args.text
    if args.type:
        fields["type"] = args.type
    if args.expires:
        fields["expires_at"] = parse_expiry(args.expires)
    if args.outcome:
        fields["outcome"] = args.outcome
    return fields


ToolFactory = Callable[["Session"], Tool[Any] | None]


@cache
def tool_factories() -> dict[str, ToolFactory]:
    """Return each tool's factory by name.

    A factory returns None if the session needs no such tool.
    """
    return {
        ReadFileTool.name: lambda it: ReadFileTool(it.runtime.workspace, it.seen),
        WriteFileTool.name: lambda it: WriteFileTool(it.runtime.workspace, it.seen),
        EditFileTool.name: lambda it: EditFileTool(it.runtime.workspace, it.seen),
        GrepTool.name: lambda it: GrepTool(it.runtime.workspace),
        GlobTool.name: lambda it: GlobTool(it.runtime.workspace),
        BashTool.name: lambda it: BashTool(it.runtime.workspace),
        JobsTool.name: lambda it: JobsTool(it.runtime.workspace),
        ChangesTool.name: lambda it: ChangesTool(
            it.runtime.workspace, it.runtime.config.project, it.runtime.approvals.gate.distrust
        ),
        FindingsTool.name: lambda it: FindingsTool(
            it.runtime.workspace, partial(record_review, it)
        ),
        WorkflowTool.name: lambda it: WorkflowTool(
            lambda checklist: it.record(ChecklistUpdated(checklist))
        ),
        SkillTool.name: lambda it: SkillTool(it.runtime.skills.found),
        AskTool.name: lambda it: AskTool(it.runtime.approvals.ask_choice),
        MemoryTool.name: MemoryTool,
        FetchTool.name: lambda it: FetchTool(it.runtime.masker),
        McpFindTool.name: lambda it: (
            McpFindTool(it.runtime.servers, it.alert) if it.runtime.servers else None
        ),
        McpCallTool.name: lambda it: (
            McpCallTool(it.runtime.servers) if it.runtime.servers else None
        ),
        # A subagent cannot start subagents, which bounds the recursion.
        SubagentTool.name: lambda it: SubagentTool(it) if it.root_session is it else None,
    }


def create_tools(session: "Session") -> list[Tool[Any]]:
    runtime, role = session.runtime, session.role
    makers = [make for name, make in tool_factories().items() if not role or name in role.tools]
    if session.root_session is session:
        makers += runtime.extra_tools
        for problem in (*runtime.config.problems, *runtime.roles.problems):
            session.alert(problem)
    return [tool for make in makers if (tool := make(session))]
