"""A second event loop on a thread of its own. Disk, git and network work never delays a key."""

import asyncio
import concurrent.futures
import inspect
import threading
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any, TypeVar, overload

T = TypeVar("T")


class Backstage:
    def __init__(self) -> None:
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._serve, name="backstage", daemon=True)

    def start(self) -> None:
        """Work that is handed over before this waits for it."""
        if self._thread.ident is None:
            self._thread.start()

    @overload
    def run(self, work: Callable[[], Awaitable[T]]) -> asyncio.Future[T]: ...
    @overload
    def run(self, work: Callable[[], T]) -> asyncio.Future[T]: ...
    def run(self, work: Callable[[], T | Awaitable[T]]) -> asyncio.Future[T]:
        """Pieces of work start in the order in which they are handed over."""

        async def perform() -> T:
            result = work()
            return await result if inspect.isawaitable(result) else result

        return asyncio.wrap_future(asyncio.run_coroutine_threadsafe(perform(), self._loop))

    def finish(self, work: Coroutine[Any, Any, object], seconds: float) -> None:
        """Block until some work is done, for a caller whose own loop cannot be relied on."""
        concurrent.futures.wait([asyncio.run_coroutine_threadsafe(work, self._loop)], seconds)

    def stop(self) -> None:
        self._loop.call_soon_threadsafe(self._loop.stop)

    def _serve(self) -> None:
        with asyncio.Runner(loop_factory=lambda: self._loop):  # It ends the tasks that are left.
            self._loop.run_forever()
