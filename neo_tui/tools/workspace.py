"""The one way in which tools reach files and processes."""

import asyncio
import os
import re
import shutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar, TypeVarTuple

from neo_tui.config.paths import Place, abbreviate
from neo_tui.tools.capture import Capture
from neo_tui.tools.process import Process, Sink
from neo_tui.tools.tool import ToolError

T = TypeVar("T")
Ts = TypeVarTuple("Ts")

MAX_COMMAND_BYTES = 120_000  # Linux refuses one argument of 128 KiB

_PROVIDER_KEY = re.compile(
    r"(ANTHROPIC|CLAUDE|OPENAI|AZURE_OPENAI|OPENROUTER|GEMINI|OLLAMA)_\w*(KEY|TOKEN|SECRET|HEADERS)"
    r"|GOOGLE_API_KEY|AWS_BEARER_TOKEN_BEDROCK"
)
_UNATTENDED = {
    **dict.fromkeys(("PAGER", "GIT_PAGER", "GH_PAGER", "MANPAGER"), "cat"),
    # An editor that accepts what it is given lets `git rebase --continue` through.
    **dict.fromkeys(("EDITOR", "VISUAL", "GIT_EDITOR", "GIT_SEQUENCE_EDITOR"), "true"),
    "GIT_TERMINAL_PROMPT": "0",
    "TERM": "dumb",
    "NO_COLOR": "1",
    "PYTHONUNBUFFERED": "1",  # or a server's first lines would wait in its buffer
}


@dataclass(frozen=True)
class CommandResult:
    output: str
    status: int | None  # None: it ran out of time
    left_children: bool = False  # it left processes running, and they were ended


@dataclass(frozen=True)
class Job:
    id: int
    command: str
    process: Process
    output: Capture


class Workspace:
    """Shared by a chat and its subagents."""

    def __init__(self, place: Place) -> None:
        self.root = place.root
        self.cwd = place.cwd
        self.jobs: dict[int, Job] = {}

    def resolve(self, path: str) -> Path:
        try:
            # `Path` raises on a loop of links and on `~$lock.docx`; opening the file says more.
            return Path(os.path.realpath(self.cwd / os.path.expanduser(path)))  # noqa: PTH111
        except ValueError:
            raise ToolError(f"{path!r} holds a character that no path can.") from None

    def relative(self, path: Path) -> str:
        """A short name that `resolve` turns back into `path`."""
        if not path.is_relative_to(self.root):
            return abbreviate(path)
        name = os.path.relpath(path, self.cwd)
        return f"./{name}" if name.startswith("~") else name

    async def call(self, function: Callable[[*Ts], T], *args: *Ts) -> T:
        """Run file work off the event loop. Pass plain values: it may run on another machine."""
        return await asyncio.to_thread(function, *args)

    async def run(self, command: str, timeout: float | None) -> CommandResult:
        output = Capture()
        exit = await self._shell(command, output).wait(timeout)
        return CommandResult(output.take(), exit.status, exit.left_children)

    def start(self, command: str) -> Job:
        """Run a command in the background, until it is stopped or the workspace closes."""
        output = Capture()
        job = Job(len(self.jobs) + 1, command, self._shell(command, output), output)
        self.jobs[job.id] = job
        return job

    def spawn(
        self, argv: Sequence[str], cwd: Path, output: Sink, errors: Sink | None = None
    ) -> Process:
        """Every command starts here."""
        inherited = {
            name: value for name, value in os.environ.items() if not _PROVIDER_KEY.fullmatch(name)
        }
        try:
            return Process(argv, cwd, inherited | _UNATTENDED, output, errors)
        except ValueError:
            raise ToolError("A NUL or a broken character cannot be passed to a program.") from None

    async def close(self) -> None:
        await asyncio.gather(*(job.process.stop() for job in self.jobs.values()))

    def _shell(self, command: str, output: Capture) -> Process:
        if len(command.encode(errors="replace")) > MAX_COMMAND_BYTES:
            raise ToolError(
                f"The command is over {MAX_COMMAND_BYTES:,} bytes. Put it in a file and run that."
            )
        shell = shutil.which("bash") or "/bin/sh"
        return self.spawn([shell, "-c", "--", command], self.cwd, output.add)
