"""The `agent` tool, which runs a role in a fresh session and returns its last reply."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from neo_tui.agent.events import Retrying, ToolExecutionStarted
from neo_tui.agent.messages import Prompt, Reply, text_block
from neo_tui.config.format import pluralize
from neo_tui.role.results import format_finding
from neo_tui.session.call_display import format_call_title
from neo_tui.session.events import SavedEntry, SessionEvent, ToolProgress
from neo_tui.session.reviews import REVIEW_INCOMPLETE, format_caveat, latest_review, required_review
from neo_tui.tools.tool import Arguments, Output, Permit, Tool, ToolError

if TYPE_CHECKING:
    from neo_tui.session.session import Session


class AgentArguments(Arguments, frozen=True):
    prompt: str
    name: str = "explorer"


@dataclass(frozen=True)
class SubagentTool(Tool[AgentArguments]):
    """Give a task to a subagent and get its report. It sees only your prompt, so include all that
    it needs. Several calls in one reply run in parallel."""

    name = "agent"
    arguments = AgentArguments

    parent: "Session"

    def spec(self) -> dict[str, Any]:
        spec, found = super().spec(), self.parent.runtime.roles.found
        roles = "; ".join(f"{role.name} {role.description}" for role in found.values())
        return spec | {"description": f"{spec['description']} Names: {roles}."}

    def only_reads(self, args: AgentArguments) -> bool:
        return self.parent.runtime.roles.named(args.name).read_only

    async def run(self, args: AgentArguments, permit: Permit) -> Output:
        if not args.prompt.strip():
            raise ToolError("The prompt is empty.")
        watch = _SubagentProgress(
            self.parent, lambda text: self.parent.emit(ToolProgress(permit.call_id, text))
        )
        role = self.parent.runtime.roles.named(args.name)
        child = self.parent.create_subagent(role, watch.on_event)
        try:
            stopped = await child.turn(Prompt([text_block(args.prompt)], args.prompt))
            review = (required_review if role.result == "findings" else latest_review)(child.log)
        finally:
            child.close()
        lines, summary, failed = [watch.last_reply], pluralize(watch.calls, "call"), False
        if review:
            lines.insert(0, format_caveat(review))
            lines += map(format_finding, review.findings)
            if review.incomplete:
                summary, failed = REVIEW_INCOMPLETE, True
            elif not review.no_changes:
                summary += f", {pluralize(len(review.findings), 'finding')}"
        if stopped.outcome != "completed":
            lines, failed = [f"The subagent stopped early. {stopped.reason}", *lines], True
        return Output("\n".join(filter(None, lines)), summary, failed=failed)


@dataclass
class _SubagentProgress:
    parent: "Session"
    report: Callable[[str], None]
    calls: int = 0
    last_reply: str = ""

    def on_event(self, event: SessionEvent) -> None:
        match event:
            case ToolExecutionStarted(call):
                self.calls += 1
                self.report(format_call_title(call, self.parent.runtime.config.project.cwd))
            case Retrying():
                self.report(f"{event.reason} Try {event.attempt} of {event.attempts}")
            case SavedEntry(entry=Reply() as reply):
                self.last_reply = reply.text or self.last_reply
