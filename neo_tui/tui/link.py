"""The screen's end of something that lives backstage: calls go down, events come up in batches."""

import asyncio
import time
from collections import deque
from collections.abc import Awaitable, Callable, Iterable
from typing import Any, Generic, Protocol, TypeVar, overload

from neo_tui.chat.events import ChatEvent, Status
from neo_tui.config.errors import NeoError
from neo_tui.session.questions import Answer, Asker, Question
from neo_tui.tui.backstage import Backstage


class Closable(Protocol):
    async def close(self) -> None: ...


T = TypeVar("T")
Far = TypeVar("Far", bound=Closable)
Emit = Callable[[ChatEvent], None]
FRAME_SECONDS = 1 / 15  # What streaming costs goes by its frames, far more than by its words.


class Link(Generic[Far]):
    def __init__(
        self, backstage: Backstage, hear: Callable[[Iterable[ChatEvent]], None], ask: Asker
    ) -> None:
        self._backstage, self._hear, self._ask = backstage, hear, ask
        self._loop = asyncio.get_running_loop()
        self._far: Far | None = None
        self._events: deque[ChatEvent] = deque()
        self._closed = self._delivery_due = False
        self._delivered_at = 0.0

    def open(self, make: Callable[[Emit, Asker], Far]) -> asyncio.Future[None]:
        def perform() -> None:
            self._far = make(self._emit, self._put)

        return self._backstage.run(perform)

    @overload
    def call(self, work: Callable[[Far], Awaitable[T]]) -> asyncio.Future[T]: ...
    @overload
    def call(self, work: Callable[[Far], T]) -> asyncio.Future[T]: ...
    def call(self, work: Callable[[Far], Any]) -> asyncio.Future[Any]:
        def perform() -> Any:
            if self._far is None:
                raise NeoError("This tab is not open.")
            return work(self._far)

        return self._backstage.run(perform)

    async def close(self, last: Callable[[Far], object] = lambda far: None) -> None:
        """Runs backstage. Nothing more is shown from here on."""
        far, self._far, self._closed = self._far, None, True
        if far:
            last(far)
            await far.close()

    def deliver(self) -> None:
        """Hand over the events so far."""
        self._delivery_due, self._delivered_at = False, time.monotonic()
        if not self._closed:
            self._hear([self._events.popleft() for _ in range(len(self._events))])

    def _emit(self, event: ChatEvent) -> None:
        self._events.append(event)
        if self._closed:
            return
        if isinstance(event, Status) and not event.busy_since:  # A turn's end waits for no frame.
            self._loop.call_soon_threadsafe(self.deliver)
        elif not self._delivery_due:
            self._delivery_due = True
            self._loop.call_soon_threadsafe(self._schedule)

    def _schedule(self) -> None:
        self._loop.call_later(self._delivered_at + FRAME_SECONDS - time.monotonic(), self.deliver)

    async def _put(self, question: Question) -> Answer:
        async def ask() -> Answer:
            self.deliver()  # So that the question follows the call that it is about.
            return await self._ask(question)

        return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(ask(), self._loop))
