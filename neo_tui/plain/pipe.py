"""Lines from a pipe or a file. Each waits for the turn before it, and none answers a question."""

import asyncio
import sys
import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import Future

from neo_tui.config.credentials import looks_like_key
from neo_tui.plain.display import write


class Pipe:
    draft = ""

    def __init__(self, take: Callable[[str], Awaitable[bool]]) -> None:
        """`take` says whether to read on."""
        self._take = take

    async def listen(self) -> None:
        while read := await _next_line():
            if (line := read.decode("utf-8-sig", "replace").rstrip("\r\n")).strip():
                self.say(f"You: {'a key' if looks_like_key(line) else line}")
                if not await self._take(line):
                    return

    def say(self, text: str) -> None:
        write(f"{text}\n")

    def give_back(self, text: str) -> None:
        self.say(f"Not sent: {text}")


def _next_line() -> asyncio.Future[bytes]:
    """Not on the loop's own threads, which it would wait for when Ctrl+C ends it."""
    line = Future[bytes]()
    line.set_running_or_notify_cancel()
    threading.Thread(
        target=lambda: line.set_result(sys.stdin.buffer.readline()), daemon=True
    ).start()
    return asyncio.wrap_future(line)
