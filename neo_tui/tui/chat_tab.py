"""A live chat on screen."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from typing import TYPE_CHECKING, Any, TypeVar, overload

from msgspec.structs import replace
from textual.message import Message

from neo_tui.chat.events import ChatEvent, Completion, Opened, RunEnded, Status
from neo_tui.chat.launch import Launch
from neo_tui.chat.prompt_history import recall
from neo_tui.session.entries import Dismissed, Report
from neo_tui.session.events import Recorded
from neo_tui.session.questions import Asker
from neo_tui.tui.backstage import Backstage
from neo_tui.tui.blocks.welcome import Welcome
from neo_tui.tui.link import Emit, Link
from neo_tui.tui.render import markdown
from neo_tui.tui.render.palette import Palette
from neo_tui.tui.tab import Tab

if TYPE_CHECKING:
    from neo_tui.chat.chat import Chat
    from neo_tui.chat.switching import Seat

T = TypeVar("T")


class ChatTab(Tab):
    class Reviewed(Message):
        """Its findings or its runs are no longer what they were."""

    def __init__(
        self,
        launch: Launch,
        palette: Palette,
        backstage: Backstage,
        session_id: str | None,
        tail: Sequence[Recorded] = (),
    ) -> None:
        """With the session's `tail` at hand, the first paint shows it."""
        super().__init__(launch, palette)
        self.saved_as = ""  # the session that it held when it closed
        self.unsent: list[str] = []  # words typed elsewhere, to be kept in the history at the end
        self._link: Link[Seat] = Link(backstage, self.hear, self.ask)
        self._welcome: Welcome | None = None
        self._drawn_early = tail
        if session_id is None:
            self._greet()
        if tail:  # A lexer takes longer to load than all the rest of the first frame.
            self.transcript.palette = replace(palette, colours_code=False)
        self.transcript.load_earlier(list(tail))

        def seat(emit: Emit, asker: Asker) -> "Seat":
            from neo_tui.chat.switching import Seat  # Not before the first paint.

            return Seat(launch, emit, asker, session_id)

        self.opened = self._link.open(seat)

    @overload
    def call(self, work: Callable[["Chat"], Awaitable[T]]) -> asyncio.Future[T]: ...
    @overload
    def call(self, work: Callable[["Chat"], T]) -> asyncio.Future[T]: ...
    def call(self, work: Callable[["Chat"], Any]) -> asyncio.Future[Any]:
        return self._link.call(lambda seat: work(seat.chat))

    def on_mount(self) -> None:
        self.attempt(self._start())
        if not self.transcript.palette.colours_code:
            self.attempt(self._colour_code())

    async def resume(self, session_id: str) -> bool:
        """Whether that session, or a fork of it, is now on screen."""
        resumed: bool = await self._link.call(lambda seat: seat.resume(session_id))
        self.deliver()
        return resumed

    def send(self, text: str) -> None:
        self.attempt(self.call(lambda chat: chat.submit(text)), give_back=text)

    def read(self, start: int, stop: int) -> Awaitable[list[Recorded]]:
        return self.call(lambda chat: chat.session.log.read(start, stop))

    def deliver(self) -> None:
        self._link.deliver()

    async def complete(self, token: str) -> list[Completion]:
        return await self.call(lambda chat: chat.completer.complete(token))

    def remember(self, typed: str) -> None:
        self.attempt(self.call(lambda chat: chat.remember(typed)))

    def interrupt(self) -> None:
        super().interrupt()
        self.attempt(self.call(lambda chat: chat.interrupt()))

    async def close_backstage(self) -> None:
        def last(seat: "Seat") -> None:
            log = seat.chat.session.log
            self.saved_as = log.id if log.length else ""
            for typed in (*self.unsent, self.composer.draft):
                seat.chat.remember(typed)

        await self._link.close(last)

    def take(self, event: ChatEvent) -> None:
        if isinstance(event, Opened):
            self.withdraw_question()  # It was about the session before.
            drawn, self._drawn_early = self._drawn_early, ()
        if not (isinstance(event, Opened) and drawn == event.tail):
            super().take(event)
        match event:
            case Opened(tail=tail):
                self._welcome = None
                if not tail:
                    self._greet()
                self.attempt(self._load_history())
                self.post_message(self.Reviewed())
            case Recorded(entry=Report() | Dismissed()):
                self.post_message(self.Reviewed())
            case RunEnded(text):
                self.post_message(self.Calling(text, toast=True))

    def show(self, status: Status) -> None:
        if status.runs != self.status.runs:
            self.post_message(self.Reviewed())
        super().show(status)
        if self._welcome and self._welcome.needs_key != status.needs_key:
            self._welcome.needs_key = status.needs_key
            self.transcript.changed(self._welcome)

    async def _start(self) -> None:
        await self.opened
        await self._link.call(lambda seat: seat.greet())
        await self._link.call(lambda seat: seat.chat.warmed.wait())
        await asyncio.to_thread(markdown.warm_up)

    async def _colour_code(self) -> None:
        await asyncio.wait([self.opened])  # By then the first frame is out.
        await asyncio.to_thread(markdown.warm_up)
        self.transcript.palette = self.footer.palette

    async def _load_history(self) -> None:
        self.composer.recall.load(await self.call(lambda chat: recall(chat.wiring.db, chat.place)))

    def _greet(self) -> None:
        self._welcome = Welcome(self.launch, self.status.needs_key)
        self.transcript.add(self._welcome)
