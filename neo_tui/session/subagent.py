"""The `agent` tool: a role working in a fresh session, whose last words are its report."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from neo_tui.agent.events import CallStarted, Retrying
from neo_tui.agent.messages import Prompt, Reply, text_block
from neo_tui.config.wording import counted
from neo_tui.session.events import Progress, Recorded, SessionEvent
from neo_tui.session.reviews import INCOMPLETE, caveat_of, latest_review, required_review
from neo_tui.session.titles import title_of
from neo_tui.tools.tool import Arguments, Output, Permit, Tool, ToolError

if TYPE_CHECKING:
    from neo_tui.session.session import Session


class AgentArguments(Arguments, frozen=True):
    prompt: str
    name: str = "explorer"


@dataclass(frozen=True)
class Subagent(Tool[AgentArguments]):
    """Give a task to a subagent and get its report. It sees only your prompt, so include all that
    it needs. Several calls in one reply run in parallel."""

    name = "agent"
    arguments = AgentArguments

    parent: "Session"

    def spec(self) -> dict[str, Any]:
        spec, found = super().spec(), self.parent.wiring.roles.found
        roles = "; ".join(f"{role.name} {role.description}" for role in found.values())
        return spec | {"description": f"{spec['description']} Names: {roles}."}

    def only_reads(self, args: AgentArguments) -> bool:
        return self.parent.wiring.roles.named(args.name).read_only

    async def run(self, args: AgentArguments, permit: Permit) -> Output:
        if not args.prompt.strip():
            raise ToolError("The prompt is empty.")
        watch = _Watch(self.parent, lambda text: self.parent.emit(Progress(permit.call_id, text)))
        role = self.parent.wiring.roles.named(args.name)
        child = self.parent.child(role, watch.hear)
        try:
            stopped = await child.turn(Prompt([text_block(args.prompt)], args.prompt))
            review = (required_review if role.result == "findings" else latest_review)(child.log)
        finally:
            child.close()
        lines, summary, failed = [watch.said], counted(watch.calls, "call"), False
        if review:
            lines.insert(0, caveat_of(review))
            lines += [
                f"- {f.severity} {f.file}:{f.line} {f.title}: {f.detail}" for f in review.findings
            ]
            if review.incomplete:
                summary, failed = INCOMPLETE, True
            elif not review.no_changes:
                summary += f", {counted(len(review.findings), 'finding')}"
        if stopped.outcome != "completed":
            lines, failed = [f"The subagent stopped early. {stopped.reason}", *lines], True
        return Output("\n".join(filter(None, lines)), summary, failed=failed)


@dataclass
class _Watch:
    parent: "Session"
    show: Callable[[str], None]
    calls: int = 0
    said: str = ""

    def hear(self, event: SessionEvent) -> None:
        match event:
            case CallStarted(call):
                self.calls += 1
                self.show(title_of(call, self.parent.wiring.config.place.cwd))
            case Retrying():
                self.show(f"{event.reason} Try {event.attempt} of {event.attempts}")
            case Recorded(entry=Reply() as reply):
                self.said = reply.text or self.said
