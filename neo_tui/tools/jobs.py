"""The `jobs` tool: list background commands, read their new output, and end them."""

from dataclasses import dataclass

from neo_tui.config.wording import counted, one_line
from neo_tui.tools.bash import with_notes
from neo_tui.tools.tool import Arguments, Output, Permit, Tool, ToolError
from neo_tui.tools.workspace import Job, Workspace, at_workspace


class JobsArguments(Arguments, frozen=True):
    id: int | None = None
    stop: bool = False


@dataclass(frozen=True)
class Jobs(Tool[JobsArguments]):
    """List the background commands. With id, get that job's output since you last asked; with
    stop too, end it. Jobs outlive a turn and end with the chat."""

    name = "jobs"
    arguments = JobsArguments

    workspace: Workspace

    def only_reads(self, args: JobsArguments) -> bool:
        return not args.stop

    @at_workspace
    async def run(self, args: JobsArguments, permit: Permit) -> Output:
        jobs = self.workspace.jobs
        listing = "\n".join(_row(id, job) for id, job in jobs.items()) or "There are no jobs."
        if args.id is None and not args.stop:
            return Output(listing, counted(len(jobs), "job"))
        if args.id is None or args.id not in jobs:
            raise ToolError(f"Give the id of a job.\n{listing}")
        job = jobs[args.id]
        if args.stop or job.process.exit:
            await job.wait(timeout=0)
        text = job.output.take()
        output = Output(f"{_row(args.id, job)}\n{text or '[No new output.]'}", _state(job))
        return with_notes(output, self.workspace.advice(job, text), self.workspace.take_alerts())


def _row(id: int, job: Job) -> str:
    return f"Job {id} ({_state(job)}): {one_line(job.command, 100)}"


def _state(job: Job) -> str:
    exit = job.process.exit
    if exit is None:
        return "running"
    return "stopped" if exit.status is None else f"exit {exit.status}"
