"""The screen's end of a chat that lives backstage: calls go down, and events come up in batches."""

import asyncio
import time
from collections import deque
from collections.abc import Awaitable, Callable, Iterable
from typing import TYPE_CHECKING, Any, TypeVar, overload

from neo_tui.chat.events import ChatEvent
from neo_tui.chat.launch import Launch
from neo_tui.config.errors import NeoError
from neo_tui.session.questions import Answer, Question
from neo_tui.tui.backstage import Backstage
from neo_tui.tui.render import markdown

if TYPE_CHECKING:
    from neo_tui.chat.chat import Chat

T = TypeVar("T")
FRAME_SECONDS = 0.05


class Link:
    def __init__(
        self,
        backstage: Backstage,
        hear: Callable[[Iterable[ChatEvent]], None],
        ask: Callable[[Question], Awaitable[Answer]],
    ) -> None:
        self._backstage, self._hear, self._ask = backstage, hear, ask
        self._loop = asyncio.get_running_loop()
        self._chat: Chat | None = None
        self._warming: asyncio.Task[None] | None = None
        self._events: deque[ChatEvent] = deque()
        self._closed = self._delivery_due = False
        self.session_id = ""  # of the last chat, once it is closed
        self._delivered_at = 0.0

    def open(self, launch: Launch, session_id: str | None) -> asyncio.Future[None]:
        """If the new chat cannot open, the old one stays."""

        async def replace() -> None:
            from neo_tui.chat.chat import Chat  # Not before the first paint.

            if old := self._chat:
                old.require_idle()
                if old.session.log.id == session_id:
                    old.session.close()
            self._chat = Chat(launch, self._emit, self._put, session_id)
            self._warming = asyncio.create_task(_warm_up(self._chat))
            if old:
                await old.close()

        return self._backstage.run(replace)

    @overload
    def call(self, work: Callable[["Chat"], Awaitable[T]]) -> asyncio.Future[T]: ...
    @overload
    def call(self, work: Callable[["Chat"], T]) -> asyncio.Future[T]: ...
    def call(self, work: Callable[["Chat"], Any]) -> asyncio.Future[Any]:
        def perform() -> Any:
            if self._chat is None:
                raise NeoError("No chat is open yet.")
            return work(self._chat)

        return self._backstage.run(perform)

    async def close(self, draft: str) -> None:
        """Runs backstage. An unsent draft goes into the history."""
        self._closed = True
        if chat := self._chat:
            self._chat = None
            chat.remember(draft)
            await chat.close()
            self.session_id = chat.session.log.id if chat.session.log.length else ""

    def deliver(self) -> None:
        """Hand over the events so far."""
        self._delivery_due, self._delivered_at = False, time.monotonic()
        if not self._closed:
            self._hear([self._events.popleft() for _ in range(len(self._events))])

    def _emit(self, event: ChatEvent) -> None:
        self._events.append(event)
        if not (self._delivery_due or self._closed):
            self._delivery_due = True
            self._loop.call_soon_threadsafe(self._schedule)

    def _schedule(self) -> None:
        self._loop.call_later(self._delivered_at + FRAME_SECONDS - time.monotonic(), self.deliver)

    async def _put(self, question: Question) -> Answer:
        async def ask() -> Answer:
            self.deliver()  # So that the question follows the call that it is about.
            return await self._ask(question)

        return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(ask(), self._loop))


async def _warm_up(chat: "Chat") -> None:
    await chat.attend()
    await asyncio.to_thread(markdown.warm_up)
