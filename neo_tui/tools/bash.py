"""The `bash` tool, which runs a command or starts it in the background, and the `jobs` tool, which
manages those it started.
"""

from dataclasses import dataclass
from typing import Annotated

from msgspec import Meta
from msgspec.structs import replace

from neo_tui.config.format import format_duration, one_line, pluralize
from neo_tui.safety.actions import CommandAction
from neo_tui.safety.commands.here_documents import inline_messages
from neo_tui.safety.commands.read_only import is_read_only_script
from neo_tui.safety.needs import parse_needs
from neo_tui.tools.process import OutputBuffer
from neo_tui.tools.tool import Arguments, Output, Permit, Tool, ToolError
from neo_tui.tools.workspace import CommandResult, ShellJob, Workspace

MAX_SECONDS = 3_600

_NEEDS_DESCRIPTION = (
    "Commands run in a sandbox: they write only to the workspace (not .git) and a private /tmp, "
    "see no secret files, and have their own localhost. Ask the user for the least that this one "
    "needs: git (to add, commit, switch), host:example.com, port:5432 (of their machine), "
    "read:.env, env:NAME (a secret variable), path:~/dir/ (to write a file or folder), "
    "outside (no sandbox: push, gh, ssh, docker)."
)


class BashArguments(Arguments, frozen=True):
    command: str
    timeout: Annotated[float, Meta(ge=0.1, le=MAX_SECONDS, description="Seconds")] = 120
    background: bool = False
    needs: Annotated[tuple[str, ...], Meta(description=_NEEDS_DESCRIPTION)] = ()


@dataclass(frozen=True)
class BashTool(Tool[BashArguments]):
    """Run a command in a fresh shell in the working directory, with no terminal or stdin. Long
    output is shortened, and saved. All its processes end with it, so for a server or a watcher set
    background instead of using `&`. To read, search or edit files, prefer the other tools."""

    name = "bash"
    arguments = BashArguments

    workspace: Workspace

    def only_reads(self, args: BashArguments) -> bool:
        return not args.background and not args.needs and is_read_only_script(args.command)

    async def action(self, args: BashArguments) -> CommandAction:
        needs = parse_needs(args.needs, self.workspace.cwd)
        if needs.git and args.background:
            raise ToolError("A background command cannot have git. Run it in the foreground.")
        command = self.workspace.resolve_command(inline_messages(args.command), needs)
        confinement = await self.workspace.confinement()
        return CommandAction(command, needs, confinement, args.background, self.workspace.has_jobs)

    async def run(self, args: BashArguments, permit: Permit) -> Output:
        assert isinstance(permit.action, CommandAction)
        command = permit.action.command  # as the gate judged it
        if args.background:  # Not by a rule either: .git is checked only when a command ends.
            permit = replace(permit, needs=replace(permit.needs, git=False))
            id = await self.workspace.start(command, permit)
            return Output(f"Started job {id}. Get its output with jobs.", f"job {id}")
        result = await self.workspace.run(
            command, args.timeout, permit, output=OutputBuffer(whole=True)
        )
        output = replace(_format_result(result, args.timeout), printed_by=command)
        return add_sandbox_notes(output, result.advice, self.workspace.take_alerts())


def add_sandbox_notes(output: Output, advice: str, alerts: list[str]) -> Output:
    """Add the sandbox's advice, for the model, and its alerts, which the user sees too."""
    notes = [f"[The sandbox may be the cause. {advice}]"] if advice else []
    notes += [f"[Tell the user: {alert}.]" for alert in alerts]
    summary = " · ".join([output.summary, *alerts])
    return replace(output, text="\n".join([output.text, *notes]), summary=summary)


def _format_result(result: CommandResult, timeout: float) -> Output:
    lines = [result.output] if result.output else []
    if result.status is None:
        summary = f"timed out after {format_duration(timeout)}"
        lines.append(f"[It {summary} and was ended. Raise timeout, or set background.]")
    else:
        summary = f"exit {result.status}"
        if result.status or not lines:
            lines.append(f"[{summary}]")
    if result.left_children:
        lines.append("[What it left running was ended. To keep a process alive, set background.]")
    return Output("\n".join(lines), summary, failed=result.status != 0)


class JobsArguments(Arguments, frozen=True):
    id: int | None = None
    stop: bool = False


@dataclass(frozen=True)
class JobsTool(Tool[JobsArguments]):
    """List the background commands. With id, get that job's output since you last asked; with
    stop too, end it. Jobs outlive a turn and end with the chat."""

    name = "jobs"
    arguments = JobsArguments

    workspace: Workspace

    def only_reads(self, args: JobsArguments) -> bool:
        return not args.stop

    async def run(self, args: JobsArguments, permit: Permit) -> Output:
        jobs = self.workspace.jobs
        listing = (
            "\n".join(_format_job(id, job) for id, job in jobs.items()) or "There are no jobs."
        )
        if args.id is None and not args.stop:
            return Output(listing, pluralize(len(jobs), "job"))
        if args.id is None or args.id not in jobs:
            raise ToolError(f"Give the id of a job.\n{listing}")
        job = jobs[args.id]
        if args.stop or job.process.exit:
            await job.wait(timeout=0)
        text = job.output.take(is_running=job.process.exit is None)
        shown = f"{_format_job(args.id, job)}\n{text or '[No new output.]'}"
        output = Output(shown, _job_status(job), printed_by=job.command)
        return add_sandbox_notes(
            output, self.workspace.advice(job, text), self.workspace.take_alerts()
        )


def _format_job(id: int, job: ShellJob) -> str:
    return f"Job {id} ({_job_status(job)}): {one_line(job.command, 100)}"


def _job_status(job: ShellJob) -> str:
    exit = job.process.exit
    if exit is None:
        return "running"
    return "stopped" if exit.status is None else f"exit {exit.status}"
