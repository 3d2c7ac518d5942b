"""What a chat's tab and a run's have in common: a transcript, and the rows from the tray down."""

import time
from abc import abstractmethod
from collections.abc import Awaitable, Iterable
from dataclasses import dataclass

from textual.app import ComposeResult
from textual.containers import Horizontal
from textual.content import Content
from textual.message import Message
from textual.timer import Timer
from textual.widget import Widget
from textual.widgets import Static
from textual.worker import Worker

from neo_tui.chat.events import ChatEvent, Completion, Opened, Returned, Status
from neo_tui.chat.faults import message_of
from neo_tui.chat.launch import Launch
from neo_tui.session.events import Alert, Recorded
from neo_tui.session.questions import Answer, Question
from neo_tui.tui.blocks.question import QuestionBox
from neo_tui.tui.composer import Composer
from neo_tui.tui.footer import Footer
from neo_tui.tui.keymap import keys_of
from neo_tui.tui.keys import Keys
from neo_tui.tui.render.palette import Palette
from neo_tui.tui.status_line import TICK_SECONDS, StatusLine
from neo_tui.tui.transcript import Transcript
from neo_tui.tui.tray import Tray

PAGE = 200  # entries
LONG_TURN_SECONDS = 20


class Tab(Widget):
    """Its transcript is mounted elsewhere, between the side panes."""

    DEFAULT_CSS = """
    Tab { layout: vertical; height: auto; }
    Tab > Horizontal {
        height: auto;
        margin: 0 1;
        background: $surface;
        border-top: inner $surface;
        border-bottom: inner $surface;
    }
    Tab > Horizontal > Static { width: 3; padding: 0 1; color: $primary; text-style: bold; }
    Tab.inactive > Horizontal {
        background: $background;
        border-top: dashed $border;
        border-bottom: dashed $border;
        border-title-color: $primary;
    }
    Tab.inactive > Horizontal > Static, Tab.inactive Composer {
        color: $text-muted;
        background: $background;
    }
    """

    @dataclass
    class Submitted(Message):
        tab: "Tab"
        text: str

    class Changed(Message):
        """Its title or its state."""

    class Quit(Message):
        """The person has pressed the keys that leave neo."""

    @dataclass
    class Calling(Message):
        """Something that the person may want to come back for."""

        text: str
        toast: bool = False

    def __init__(self, launch: Launch, palette: Palette) -> None:
        super().__init__()
        self.launch = launch
        self.status = Status()
        self.question: QuestionBox | None = None
        self.unread = False
        self._openings = 0
        self._ticker: Timer | None = None  # Events may come before it is mounted.
        self.transcript = Transcript(palette, launch.config.place.cwd, self._load_a_page)
        self.tray = Tray(palette, lambda text: self.composer.complete(text))
        self.status_line = StatusLine(palette)
        self.footer = Footer(palette, launch)
        keys = Keys(self)
        self.composer = Composer(keys.claim, keys.edited)
        self._frame = Horizontal(Static(Content("›")), self.composer)

    @abstractmethod
    def send(self, text: str) -> None: ...

    @abstractmethod
    def read(self, start: int, stop: int) -> Awaitable[list[Recorded]]: ...

    @abstractmethod
    def deliver(self) -> None: ...

    @abstractmethod
    async def close_backstage(self) -> None: ...

    async def complete(self, token: str) -> list[Completion]:
        return []

    def remember(self, typed: str) -> None:
        """Save words that are not sent as a message in the history."""

    @property
    def title(self) -> str:
        return self.status.title or "New chat"

    @property
    def covered(self) -> bool:
        """It is in front, but the viewer stands in its transcript's place."""
        return self.display and not all(each.display for each in self.transcript.ancestors)

    def compose(self) -> ComposeResult:
        yield from (self.tray, self.status_line)
        yield from (self._frame, self.footer)

    def on_mount(self) -> None:
        self._ticker = self.set_interval(TICK_SECONDS, self._tick, pause=True)

    def present(self, shown: bool) -> None:
        """A hidden tab goes on hearing, and draws nothing."""
        self.display = self.transcript.display = shown
        if shown:
            self.unread = False
            self.composer.focus()
            self.uncover()
        self._pace()

    def show_focus(self, pane: str) -> None:
        """Dim the composer and name the pane that has the keys. With no pane, show it as live."""
        self.set_class(bool(pane), "inactive")
        key = keys_of(self.launch.config)["next_pane"].upper() if pane else ""
        way_back = f"{key} or a click" if key else "click"
        title = f"The {pane} has the keys · {way_back} to type here"
        self._frame.border_title = Content(title) if pane else None

    def uncover(self) -> None:
        """A question that was out of sight is as new, and takes no key that was on its way."""
        if self.question:
            self.question.shown_at = time.monotonic()

    def redraw_question(self) -> None:
        if self.question:
            self.transcript.changed(self.question)

    def withdraw_question(self) -> None:
        if self.question:
            self.question.answer.cancel()

    def submit(self, text: str) -> None:
        self.transcript.highlight = None
        self.transcript.follow()
        self.post_message(self.Submitted(self, text))

    def interrupt(self) -> None:
        self.transcript.highlight = None
        if self.status.busy_since is None:
            self.withdraw_question()

    def attempt(self, work: Awaitable[object], give_back: str = "") -> Worker[None]:
        """Start some work. This is where the screen turns an error into a message."""

        async def guarded() -> None:
            try:
                await work
            except Exception as error:
                self.deliver()
                self.hear([Alert(message_of(error)), *[Returned(give_back)] * bool(give_back)])
                if self.covered:
                    self.post_message(self.Calling(message_of(error), toast=True))

        return self.app.run_worker(guarded())

    async def ask(self, question: Question) -> Answer:
        while self.question:  # One at a time. One of neo's own that was left open gives way.
            if not self.question.question.takes_words:
                self.question.settle("")
            await self.question.gone.wait()
        box = self.question = QuestionBox(question)
        box.armed = box.armed and not self.composer.text
        self.transcript.add(box)
        self._announce(asking=True)
        where = " Close the viewer to answer." * self.covered
        self.post_message(self.Calling(question.title + where, toast=self.covered))
        try:
            return await box.answer
        finally:
            self.question = None
            self.transcript.discard(box)
            self._announce(asking=False)
            box.gone.set()

    async def load_back_to(self, position: int) -> None:
        start, stop, openings = max(0, position), self.transcript.oldest, self._openings
        if start < stop:
            page = await self.read(start, stop)
            if (stop, openings) == (self.transcript.oldest, self._openings):
                self.transcript.load_earlier(page)

    def hear(self, events: Iterable[ChatEvent]) -> None:
        status = None
        for event in events:
            if isinstance(event, Status):
                status = event
            else:
                self.take(event)
        if status:
            self.show(status)

    def take(self, event: ChatEvent) -> None:
        match event:
            case Opened(launch, tail):
                self.launch = self.footer.launch = launch
                self.transcript.reset(launch.config.place.cwd, tail)
                self._openings += 1
                if self.question and not self.question.answer.done():
                    self.transcript.add(self.question)
            case Returned(text):
                self.composer.give_back(text)
            case _:
                self.transcript.hear(event)

    def show(self, status: Status) -> None:
        before, self.status = self.status, status
        self.tray.status = self.status_line.status = self.footer.status = status
        self.status_line.redraw()
        self.footer.redraw()
        if (status.checklist, status.waiting) != (before.checklist, before.waiting):
            self.tray.fit()
        if before.busy_since and not status.busy_since:
            self.unread = not self.display
            if time.monotonic() - before.busy_since > LONG_TURN_SECONDS:
                self.post_message(self.Calling(f"Finished: {self.title}"))
        if (before.title, before.busy_since) != (status.title, status.busy_since):
            self._pace()
            self.post_message(self.Changed())

    def _announce(self, asking: bool) -> None:
        self.status_line.asking = asking
        self.status_line.redraw()
        self.post_message(self.Changed())

    def _load_a_page(self) -> None:
        self.attempt(self.load_back_to(self.transcript.oldest - PAGE))

    def _pace(self) -> None:
        if self._ticker and self.display and self.status.busy_since:
            self._ticker.resume()
        elif self._ticker:
            self._ticker.pause()

    def _tick(self) -> None:
        self.status_line.redraw()
        self.transcript.tick()
