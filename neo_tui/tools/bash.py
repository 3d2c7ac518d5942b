"""The `bash` tool: run a command to its end, or start it as a job."""

from dataclasses import dataclass
from typing import Annotated

from msgspec import Meta
from msgspec.structs import replace

from neo_tui.config.wording import duration
from neo_tui.safety.actions import Execute
from neo_tui.safety.needs import parse_needs
from neo_tui.safety.read_only import only_reads
from neo_tui.tools.tool import Arguments, Output, Permit, Tool, ToolError
from neo_tui.tools.workspace import CommandResult, Workspace, at_workspace

MAX_SECONDS = 3_600

_NEEDS = (
    "Commands run in a sandbox: they write only to the workspace (not .git) and a private /tmp, "
    "see no secret files, and have their own localhost. Ask the user for the least that this one "
    "needs: git (to add, commit, switch), host:example.com, port:5432 (of their machine), "
    "path:.env (any file or folder), outside (no sandbox: push, gh, ssh, docker)."
)


class BashArguments(Arguments, frozen=True):
    command: str
    timeout: Annotated[float, Meta(ge=0.1, le=MAX_SECONDS, description="Seconds")] = 120
    background: bool = False
    needs: Annotated[tuple[str, ...], Meta(description=_NEEDS)] = ()


@dataclass(frozen=True)
class Bash(Tool[BashArguments]):
    """Run a command in a fresh shell in the working directory, with no terminal or stdin. Long
    output keeps its head and tail. All its processes end with it, so for a server or a watcher set
    background instead of using `&`. To read, search or edit files, prefer the other tools."""

    name = "bash"
    arguments = BashArguments

    workspace: Workspace

    def only_reads(self, args: BashArguments) -> bool:
        return not args.background and not args.needs and only_reads(args.command)

    @at_workspace
    async def action(self, args: BashArguments) -> Execute:
        needs = parse_needs(args.needs, self.workspace.cwd)
        if needs.git and args.background:
            raise ToolError("A background command cannot have git. Run it in the foreground.")
        return Execute(args.command, needs, await self.workspace.confinement())

    @at_workspace
    async def run(self, args: BashArguments, permit: Permit) -> Output:
        if args.background:  # Not by a rule either: .git is checked only when a command ends.
            permit = replace(permit, needs=replace(permit.needs, git=False))
            id = await self.workspace.start(args.command, permit)
            return Output(f"Started job {id}. Get its output with jobs.", f"job {id}")
        result = await self.workspace.run(args.command, args.timeout, permit)
        output = _report(result, args.timeout)
        return with_notes(output, result.advice, self.workspace.take_alerts())


def with_notes(output: Output, advice: str, alerts: list[str]) -> Output:
    """Advice is for the model. Alerts are for the person too."""
    notes = [f"[The sandbox may be the cause. {advice}]"] * bool(advice)
    notes += [f"[Tell the user: {alert}.]" for alert in alerts]
    summary = " · ".join([output.summary, *alerts])
    return replace(output, text="\n".join([output.text, *notes]), summary=summary)


def _report(result: CommandResult, timeout: float) -> Output:
    lines = [result.output] if result.output else []
    if result.status is None:
        summary = f"timed out after {duration(timeout)}"
        lines.append(f"[It {summary} and was ended. Raise timeout, or set background.]")
    else:
        summary = f"exit {result.status}"
        if result.status or not lines:
            lines.append(f"[{summary}]")
    if result.left_children:
        lines.append("[What it left running was ended. To keep a process alive, set background.]")
    return Output("\n".join(lines), summary, failed=result.status != 0)
