"""A shell command that has been started, and the ways to wait for it."""

import asyncio
import sys
from contextlib import ExitStack, suppress
from pathlib import Path

from msgspec import Struct

from neo_tui.config.format import one_line
from neo_tui.safety.sandbox.sandbox import SandboxedCommand
from neo_tui.tools.process import OutputBuffer, Process

POLL_SECONDS = 0.25
_SEARCH = "import re, sys; sys.exit(not re.search(sys.argv[1], sys.stdin.read(), re.MULTILINE))"


class ShellJob(Struct):
    command: str
    process: Process
    output: OutputBuffer
    sandboxed: SandboxedCommand | None  # None: it is not sandboxed
    held: ExitStack  # which is closed when it ends
    cleanup: asyncio.Task[None]  # done once it has ended, and neo has cleaned up after it
    may_detach: bool  # It is sandboxed, and neo has nothing to put back when it ends.
    is_end_reported: bool = False

    @property
    def status(self) -> str:
        if (exit := self.process.exit) is None:
            return "running"
        return "stopped" if exit.status is None else f"exit {exit.status}"

    def describe(self, id: int) -> str:
        return f"Job {id} ({self.status}): {one_line(self.command, 100)}"

    async def wait(self, timeout: float | None) -> int | None:
        """Return the exit status. A timeout ends the job, and so does cancelling this call."""
        try:
            return (await self.process.wait(timeout)).status
        finally:
            await asyncio.shield(self.cleanup)

    async def watch(self, seconds: float, pattern: str = "") -> bool:
        """Wait for the end, or for untaken output to match, and return whether it matched.

        Neither the timeout nor cancelling this call ends the job.
        """
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                if pattern:
                    return await self._watch_output(pattern)
                await self.process.ended()
        return False

    async def _watch_output(self, pattern: str) -> bool:
        start, searched = 0, ""
        while not self.process.exit:
            text, start = self.output.peek(start)
            if text and text != searched and await _matches(pattern, searched := text):
                return True
            await self.watch(POLL_SECONDS)
        return False


async def _matches(pattern: str, text: str) -> bool:
    """Search in another process, since `re` cannot be interrupted and may backtrack for ever."""
    argv = [sys.executable, "-I", "-S", "-X", "utf8", "-c", _SEARCH, pattern]
    search = Process(argv, Path("/"), {}, lambda _: None, stdin=text.encode())
    return (await search.wait(None)).status == 0
