"""One chat on screen: it forwards what is typed, and hands each event to its widget."""

import sqlite3
from collections.abc import Awaitable, Iterable
from dataclasses import dataclass

from textual.app import ComposeResult
from textual.containers import Horizontal
from textual.content import Content
from textual.message import Message
from textual.widget import Widget
from textual.widgets import Static

from neo_tui.chat.events import ChatEvent, Opened, Returned, Status
from neo_tui.chat.launch import Launch
from neo_tui.chat.prompt_history import recall
from neo_tui.config.errors import NeoError
from neo_tui.session.events import Alert
from neo_tui.session.questions import Answer, Question
from neo_tui.tui.backstage import Backstage
from neo_tui.tui.block_view import BlockView
from neo_tui.tui.blocks.question import QuestionBox
from neo_tui.tui.blocks.welcome import Welcome
from neo_tui.tui.composer import Composer
from neo_tui.tui.footer import Footer
from neo_tui.tui.keys import Keys
from neo_tui.tui.link import Link
from neo_tui.tui.render.palette import Palette
from neo_tui.tui.status_line import TICK_SECONDS, StatusLine
from neo_tui.tui.transcript import Transcript
from neo_tui.tui.tray import Tray

PAGE = 200  # entries


class ChatView(Widget):
    DEFAULT_CSS = """
    ChatView { layout: vertical; height: 1fr; }
    ChatView > Horizontal {
        height: auto;
        margin: 0 1;
        background: $surface;
        border-top: inner $surface;
        border-bottom: inner $surface;
    }
    ChatView > Horizontal > Static { width: 3; padding: 0 1; color: $primary; text-style: bold; }
    """

    @dataclass
    class Submitted(Message):
        text: str

    def __init__(self, launch: Launch, palette: Palette, backstage: Backstage, new: bool) -> None:
        super().__init__()
        self.launch = launch
        self.status = Status()
        self.question: QuestionBox | None = None
        self.link = Link(backstage, self._hear, self.ask)
        self.transcript = Transcript(palette, launch.config.place.cwd)
        self.tray = Tray(palette)
        self.status_line = StatusLine(palette)
        self.footer = Footer(palette, launch)
        keys = Keys(self)
        self.composer = Composer(keys.claim, keys.edited)
        self._welcome: Welcome | None = None
        if new:
            self._greet()

    def compose(self) -> ComposeResult:
        yield from (self.transcript, self.tray, self.status_line)
        yield Horizontal(Static(Content("›")), self.composer)
        yield self.footer

    def on_mount(self) -> None:
        self._ticker = self.set_interval(TICK_SECONDS, self._tick, pause=True)

    def submit(self, text: str) -> None:
        self.transcript.highlight = None
        self.transcript.follow()
        self.post_message(self.Submitted(text))

    def send(self, text: str) -> None:
        self.attempt(self.link.call(lambda chat: chat.submit(text)), give_back=text)

    def interrupt(self) -> None:
        if self.question and self.status.busy_since is None:
            self.question.answer.cancel()
        self.transcript.highlight = None
        self.attempt(self.link.call(lambda chat: chat.interrupt()))

    def attempt(self, work: Awaitable[object], give_back: str = "") -> None:
        """Start some work. This is where the screen turns an error into a message."""

        async def guarded() -> None:
            try:
                await work
            except (NeoError, OSError, sqlite3.Error) as error:
                self.link.deliver()
                self._hear([Alert(str(error)), *([Returned(give_back)] if give_back else [])])

        self.run_worker(guarded())

    async def ask(self, question: Question) -> Answer:
        if self.question:  # One that the person left open, such as /model's.
            self.question.answer.cancel()
        box = self.question = QuestionBox(question)
        self.transcript.add(box)
        self.status_line.asking = True
        try:
            return await box.answer
        finally:
            if self.question is box:
                self.question, self.status_line.asking = None, False
            if box in self.transcript.blocks[-PAGE:]:
                self.transcript.remove(box)

    async def load_back_to(self, position: int) -> None:
        start, stop, session = max(0, position), self.transcript.oldest, self.status.session_id
        if start < stop:
            page = await self.link.call(lambda chat: chat.session.log.read(start, stop))
            if (stop, session) == (self.transcript.oldest, self.status.session_id):
                self.transcript.load_earlier(page)

    def on_block_view_near_start(self, _: BlockView.NearStart) -> None:
        self.attempt(self.load_back_to(self.transcript.oldest - PAGE))

    def on_block_view_copied(self, event: BlockView.Copied) -> None:
        self.app.copy_to_clipboard(event.text)
        self.status_line.hint("Copied")

    def _hear(self, events: Iterable[ChatEvent]) -> None:
        status = None
        for event in events:
            match event:
                case Status():
                    status = event
                case Opened():
                    self._open(event)
                case Returned(text):
                    self.composer.give_back(text)
                case _:
                    self.transcript.hear(event)
        if status:
            self._show(status)

    def _open(self, opened: Opened) -> None:
        self.launch = self.footer.launch = opened.launch
        self.transcript.reset(self.launch.config.place.cwd, opened.tail)
        self._welcome = None
        if not opened.tail:
            self._greet()
        self.attempt(self._load_history())

    async def _load_history(self) -> None:
        self.composer.recall.load(
            await self.link.call(lambda chat: recall(chat.wiring.db, chat.place))
        )

    def _greet(self) -> None:
        self._welcome = Welcome(self.launch, self.status.needs_key)
        self.transcript.add(self._welcome)

    def _show(self, status: Status) -> None:
        before, self.status = self.status, status
        self.tray.status = self.status_line.status = self.footer.status = status
        self.status_line.redraw()
        self.footer.redraw()
        if (status.checklist, status.waiting) != (before.checklist, before.waiting):
            self.tray.fit()
        if self._welcome and self._welcome.needs_key != status.needs_key:
            self._welcome.needs_key = status.needs_key
            self.transcript.changed(self._welcome)
        if status.busy_since is None:
            self._ticker.pause()
        else:
            self._ticker.resume()

    def _tick(self) -> None:
        self.status_line.redraw()
        self.transcript.tick()
