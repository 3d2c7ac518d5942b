"""The tab that shows a live chat."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from typing import TYPE_CHECKING, Any, TypeVar, overload

from msgspec.structs import replace
from textual.message import Message

from neo_tui.chat.events import ChatEvent, ChatStatus, Completion, RunEnded, SessionOpened
from neo_tui.chat.prompt_history import load_prompts
from neo_tui.chat.startup import StartupOptions
from neo_tui.session.entries import FindingsDismissed, ReviewReport
from neo_tui.session.events import SavedEntry
from neo_tui.session.questions import Asker
from neo_tui.tui.blocks import Welcome
from neo_tui.tui.bridge import Emit, ThreadBridge, WorkerLoop
from neo_tui.tui.render import markdown
from neo_tui.tui.render.palette import Palette
from neo_tui.tui.tabs.tab import Tab

if TYPE_CHECKING:
    from neo_tui.chat.chat import Chat
    from neo_tui.chat.holder import ChatHolder

T = TypeVar("T")


class ChatTab(Tab):
    class Reviewed(Message):
        """The chat's findings or runs have changed."""

    def __init__(
        self,
        launch: StartupOptions,
        palette: Palette,
        worker_loop: WorkerLoop,
        session_id: str | None,
        tail: Sequence[SavedEntry] = (),
    ) -> None:
        """Create the tab. `tail`, the session's last entries, is shown in the first paint."""
        super().__init__(launch, palette)
        self.saved_as = ""  # the session that it held when it closed
        self.unsent: list[str] = []  # text typed elsewhere, saved in the history on closing
        self._bridge: ThreadBridge[ChatHolder] = ThreadBridge(
            worker_loop, self.handle_events, self.ask
        )
        self._welcome: Welcome | None = None
        self._preloaded_tail = tail
        if session_id is None:
            self._show_welcome()
        if tail:  # A lexer takes longer to load than all the rest of the first frame.
            self.transcript.palette = replace(palette, colours_code=False)
        self.transcript.load_earlier(list(tail))

        def make_holder(emit: Emit, asker: Asker) -> "ChatHolder":
            from neo_tui.chat.holder import ChatHolder  # Not before the first paint.

            return ChatHolder(launch, emit, asker, session_id)

        self.opened = self._bridge.open(make_holder)

    @overload
    def call(self, work: Callable[["Chat"], Awaitable[T]]) -> asyncio.Future[T]: ...
    @overload
    def call(self, work: Callable[["Chat"], T]) -> asyncio.Future[T]: ...
    def call(self, work: Callable[["Chat"], Any]) -> asyncio.Future[Any]:
        return self._bridge.call(lambda holder: work(holder.chat))

    def on_mount(self) -> None:
        self.run_task(self._start())
        if not self.transcript.palette.colours_code:
            self.run_task(self._enable_highlighting())

    async def resume(self, session_id: str) -> bool:
        """Resume a session, and return whether it, or a fork of it, is now on screen."""
        resumed: bool = await self._bridge.call(lambda holder: holder.resume(session_id))
        self.deliver()
        return resumed

    def send(self, text: str) -> None:
        self.run_task(self.call(lambda chat: chat.submit(text)), give_back=text)

    def read(self, start: int, stop: int) -> Awaitable[list[SavedEntry]]:
        return self.call(lambda chat: chat.session.log.read(start, stop))

    def deliver(self) -> None:
        self._bridge.deliver()

    async def complete(self, token: str) -> list[Completion]:
        return await self.call(lambda chat: chat.completer.complete(token))

    def remember(self, typed: str) -> None:
        self.run_task(self.call(lambda chat: chat.add_to_history(typed)))

    def interrupt(self) -> None:
        super().interrupt()
        self.run_task(self.call(lambda chat: chat.interrupt()))

    async def close_session(self) -> None:
        def last(holder: "ChatHolder") -> None:
            log = holder.chat.session.log
            self.saved_as = log.id if log.length else ""
            for typed in (*self.unsent, self.composer.draft):
                holder.chat.add_to_history(typed)

        await self._bridge.close(last)

    def handle_event(self, event: ChatEvent) -> None:
        if isinstance(event, SessionOpened):
            self.cancel_question()  # It was about the session before.
            drawn, self._preloaded_tail = self._preloaded_tail, ()
        if not (isinstance(event, SessionOpened) and drawn == event.tail):
            super().handle_event(event)
        match event:
            case SessionOpened(tail=tail):
                self._welcome = None
                if not tail:
                    self._show_welcome()
                self.run_task(self._load_history())
                self.post_message(self.Reviewed())
            case SavedEntry(entry=ReviewReport() | FindingsDismissed()):
                self.post_message(self.Reviewed())
            case RunEnded(text):
                self.post_message(self.Calling(text, toast=True))

    def set_status(self, status: ChatStatus) -> None:
        if status.runs != self.status.runs:
            self.post_message(self.Reviewed())
        super().set_status(status)
        if self._welcome and self._welcome.needs_key != status.needs_key:
            self._welcome.needs_key = status.needs_key
            self.transcript.invalidate_block(self._welcome)

    async def _start(self) -> None:
        await self.opened
        await self._bridge.call(lambda holder: holder.ask_startup_questions())
        await self._bridge.call(lambda holder: holder.chat.warmed.wait())
        await asyncio.to_thread(markdown.warm_up)

    async def _enable_highlighting(self) -> None:
        await asyncio.wait([self.opened])  # By then the first frame is out.
        await asyncio.to_thread(markdown.warm_up)
        self.transcript.palette = self.footer.palette

    async def _load_history(self) -> None:
        self.composer.input_history.load(
            await self.call(lambda chat: load_prompts(chat.runtime.db, chat.project))
        )

    def _show_welcome(self) -> None:
        self._welcome = Welcome(self.launch, self.status.needs_key)
        self.transcript.add(self._welcome)
