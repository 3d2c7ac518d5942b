"""The `bash` tool: run a command to its end, or start it as a job."""

from dataclasses import dataclass
from typing import Annotated

from msgspec import Meta

from neo_tui.config.wording import duration
from neo_tui.safety.actions import Execute
from neo_tui.safety.read_only import only_reads
from neo_tui.tools.tool import Arguments, Output, Permit, Tool
from neo_tui.tools.workspace import CommandResult, Workspace

MAX_SECONDS = 3_600


class BashArguments(Arguments, frozen=True):
    command: str
    timeout: Annotated[float, Meta(ge=0.1, le=MAX_SECONDS, description="Seconds")] = 120
    background: bool = False


@dataclass(frozen=True)
class Bash(Tool[BashArguments]):
    """Run a command in a fresh shell in the working directory, with no terminal or stdin. Long
    output keeps its head and tail. All its processes end with it, so for a server or a watcher set
    background instead of using `&`. To read, search or edit files, prefer the other tools."""

    name = "bash"
    arguments = BashArguments

    workspace: Workspace

    def only_reads(self, args: BashArguments) -> bool:
        return not args.background and only_reads(args.command)

    async def action(self, args: BashArguments) -> Execute:
        return Execute(args.command)

    async def run(self, args: BashArguments, permit: Permit) -> Output:
        if args.background:
            job = self.workspace.start(args.command)
            return Output(f"Started job {job.id}. Get its output with jobs.", f"job {job.id}")
        return _report(await self.workspace.run(args.command, args.timeout), args.timeout)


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
