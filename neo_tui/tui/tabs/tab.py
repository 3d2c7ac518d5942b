"""The base class of all tabs, and the routing of keys to their completions, question, transcript
and composer.
"""

import time
from abc import abstractmethod
from collections.abc import Awaitable, Iterable
from dataclasses import dataclass

from textual import events
from textual.app import ComposeResult
from textual.containers import Horizontal
from textual.content import Content
from textual.message import Message
from textual.timer import Timer
from textual.widget import Widget
from textual.widgets import Static
from textual.worker import Worker

from neo_tui.chat.events import ChatEvent, ChatStatus, Completion, InputReturned, SessionOpened
from neo_tui.chat.startup import StartupOptions
from neo_tui.chat.terminal_input import is_command
from neo_tui.session.errors import format_error
from neo_tui.session.events import Alert, SavedEntry
from neo_tui.session.questions import Answer, Question
from neo_tui.tui.blocks import QuestionBox
from neo_tui.tui.keymap import resolve_keys
from neo_tui.tui.render.palette import Palette
from neo_tui.tui.widgets.composer import Composer
from neo_tui.tui.widgets.status import TICK_SECONDS, Footer, StatusLine, Tray
from neo_tui.tui.widgets.transcript import Transcript

QUIT_SECONDS = 2.0
ENTRIES_PER_PAGE = 200
LONG_TURN_SECONDS = 20


class KeyRouter:
    def __init__(self, tab: "Tab") -> None:
        self._tab = tab
        self._token = self._offered_for = ""
        self._cancelled_at = float("-inf")

    def route_key(self, event: events.Key) -> bool:
        return (
            self._route_to_completions(event.key)
            or self._route_to_question(event)
            or self._route_to_chat(event)
        )

    def handle_edit(self) -> None:
        box = self._tab.question
        if box and box.armed and self._tab.composer.text:
            box.armed = False
            self._tab.redraw_question()
        if (token := self._tab.composer.token) != self._token:
            self._token = token
            if token:
                self._tab.run_task(self._offer_completions(token))
            else:
                self._tab.tray.set_completions([])

    async def _offer_completions(self, token: str) -> None:
        completions = await self._tab.complete(token)
        if token == self._token:
            self._offered_for = token
            self._tab.tray.set_completions(completions)

    def _route_to_completions(self, key: str) -> bool:
        tray = self._tab.tray
        if not tray.completions:
            return False
        choice = tray.completions[tray.chosen].text
        match key:
            case "up" | "down":
                tray.move(-1 if key == "up" else 1)
            case "escape":
                tray.set_completions([])
            case "tab" | "enter" if self._offered_for == self._token:
                if key == "enter" and choice.lower() == self._token.lower():
                    return False
                self._tab.composer.complete(choice)
            case _:
                return False
        return True

    def _route_to_question(self, event: events.Key) -> bool:
        """Handle a key for the open question, and return whether it was used.

        Letters always go to the composer. A draft older than the question is not its answer.
        """
        tab, box = self._tab, self._tab.question
        if box is None or tab.covered:  # Nobody has read a covered question.
            return False
        if event.key not in ("up", "down"):
            box.note_typing(event.time)
        match event.key:
            case "tab" if ticks := box.question.ticks:
                from neo_tui.tui.screens.picker import (
                    CheckboxPicker,  # Not needed for the first paint.
                )

                tick_list = CheckboxPicker(ticks, tab.transcript.palette)
                tab.app.push_screen(tick_list, lambda _: tab.redraw_question())
            case "enter" if tab.composer.text:
                if not self._answer_with_draft(box):
                    return False
            case "enter":
                self._answer_with_cursor(box, event.time)
            case "up" | "down" if not tab.composer.text:
                box.move(-1 if event.key == "up" else 1)
                tab.redraw_question()
            case _:
                return False
        tab.transcript.follow()
        return True

    def _answer_with_draft(self, box: QuestionBox) -> bool:
        """Return False if the draft is a message or a command instead."""
        composer, question = self._tab.composer, box.question
        if is_command(composer.draft):
            return False
        if question.ticks and question.ticks.edit(composer.draft):
            composer.pop_draft()
            box.armed = True
            self._tab.redraw_question()
            return True
        answer = question.interpret(composer.draft)
        if isinstance(answer, str) and not question.takes_words:
            box.set_answer(answer)
            return False
        if not box.accepts_key_at(composer.begun_at, 0):
            return False
        if not composer.continue_line():
            typed = composer.pop_draft()
            if isinstance(answer, str):
                self._tab.remember(typed)
            box.set_answer(answer)
        return True

    def _answer_with_cursor(self, box: QuestionBox, moment: float) -> None:
        tab = self._tab
        if not (box.question.options and tab.transcript.following):
            return  # This Enter only brings the question into view.
        if not box.armed:
            tab.status_line.hint("Type a number, or choose with ↑ or ↓ first")
        elif box.accepts_key_at(moment, tab.composer.typed_at):
            box.set_answer(box.chosen)

    def _route_to_chat(self, event: events.Key) -> bool:
        tab = self._tab
        match event.key:
            case "enter":
                if not tab.composer.continue_line() and tab.composer.text.strip():
                    tab.submit(tab.composer.pop_draft())
            case "escape":
                tab.interrupt()
            case "ctrl+c":
                self._handle_ctrl_c()
            case "ctrl+d" if not tab.composer.text:
                tab.post_message(tab.Quit())
            case "ctrl+l":
                tab.screen.refresh()
            case "pageup" | "pagedown":
                tab.transcript.page(-1 if event.key == "pageup" else 1)
            case "ctrl+end":
                tab.transcript.follow()
            case "tab":
                pass  # There is nowhere else for the focus to go.
            case _:
                return False
        return True

    def _handle_ctrl_c(self) -> None:
        tab, now = self._tab, time.monotonic()
        if now - self._cancelled_at < QUIT_SECONDS and not tab.composer.text:
            tab.post_message(tab.Quit())
            return
        self._cancelled_at = now
        if tab.composer.text:
            tab.remember(tab.composer.pop_draft())
        else:
            tab.interrupt()
        tab.status_line.hint("ctrl+c again to quit")


class Tab(Widget):
    """A tab's composer and status rows. Its transcript is mounted between the side panes."""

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
        """The tab's title or state has changed."""

    class Quit(Message):
        """The user has pressed the keys that quit neo."""

    @dataclass
    class Calling(Message):
        """The tab needs the user's attention."""

        text: str
        toast: bool = False

    def __init__(self, launch: StartupOptions, palette: Palette) -> None:
        super().__init__()
        self.launch = launch
        self.status = ChatStatus()
        self.question: QuestionBox | None = None
        self.unread = False
        self._open_count = 0
        self._ticker: Timer | None = None  # Events may come before it is mounted.
        self.transcript = Transcript(palette, launch.config.project.cwd, self._load_earlier_page)
        self.tray = Tray(palette, lambda text: self.composer.complete(text))
        self.status_line = StatusLine(palette)
        self.footer = Footer(palette, launch)
        keys = KeyRouter(self)
        self.composer = Composer(keys.route_key, keys.handle_edit)
        self._frame = Horizontal(Static(Content("›")), self.composer)

    @abstractmethod
    def send(self, text: str) -> None: ...

    @abstractmethod
    def read(self, start: int, stop: int) -> Awaitable[list[SavedEntry]]: ...

    @abstractmethod
    def deliver(self) -> None: ...

    @abstractmethod
    async def close_session(self) -> None: ...

    async def complete(self, token: str) -> list[Completion]:
        return []

    def remember(self, typed: str) -> None:
        """Add text that is not sent as a message to the input history."""

    @property
    def title(self) -> str:
        return self.status.title or "New chat"

    @property
    def covered(self) -> bool:
        """Whether this is the current tab and the viewer hides its transcript."""
        return self.display and not all(each.display for each in self.transcript.ancestors)

    def compose(self) -> ComposeResult:
        yield from (self.tray, self.status_line)
        yield from (self._frame, self.footer)

    def on_mount(self) -> None:
        self._ticker = self.set_interval(TICK_SECONDS, self._tick, pause=True)

    def set_shown(self, shown: bool) -> None:
        """Show or hide the tab. A hidden tab still receives events, but draws nothing."""
        self.display = self.transcript.display = shown
        if shown:
            self.unread = False
            self.composer.focus()
            self.restart_question_delay()
        self._update_ticker()

    def show_focus(self, pane: str) -> None:
        """Dim the composer and name the focused pane. An empty name undoes this."""
        self.set_class(bool(pane), "inactive")
        key = resolve_keys(self.launch.config)["next_pane"].upper() if pane else ""
        way_back = f"{key} or a click" if key else "click"
        title = f"The {pane} has the keys · {way_back} to type here"
        self._frame.border_title = Content(title) if pane else None

    def restart_question_delay(self) -> None:
        """Restart the answer delay, so that a key meant for another view cannot answer."""
        if self.question:
            self.question.shown_at = time.monotonic()

    def redraw_question(self) -> None:
        if self.question:
            self.transcript.invalidate_block(self.question)

    def cancel_question(self) -> None:
        if self.question:
            self.question.answer.cancel()

    def submit(self, text: str) -> None:
        self.transcript.highlight = None
        self.transcript.follow()
        self.post_message(self.Submitted(self, text))

    def interrupt(self) -> None:
        self.transcript.highlight = None
        if self.status.busy_since is None:
            self.cancel_question()

    def run_task(self, work: Awaitable[object], give_back: str = "") -> Worker[None]:
        """Start `work`. If it fails, show the error and put `give_back` in the composer."""

        async def guarded() -> None:
            try:
                await work
            except Exception as error:
                self.deliver()
                returned = [InputReturned(give_back)] if give_back else []
                self.handle_events([Alert(format_error(error)), *returned])
                if self.covered:
                    self.post_message(self.Calling(format_error(error), toast=True))

        return self.app.run_worker(guarded())

    async def ask(self, question: Question) -> Answer:
        while self.question:  # One at a time. A question that takes no text is dismissed.
            if not self.question.question.takes_words:
                self.question.set_answer("")
            await self.question.removed.wait()
        box = self.question = QuestionBox(question)
        box.armed = box.armed and not self.composer.text
        self.transcript.add(box)
        self._set_asking(asking=True)
        where = " Close the viewer to answer." if self.covered else ""
        self.post_message(self.Calling(question.title + where, toast=self.covered))
        try:
            return await box.answer
        finally:
            self.question = None
            self.transcript.discard(box)
            self._set_asking(asking=False)
            box.removed.set()

    async def load_back_to(self, position: int) -> None:
        start, stop, openings = max(0, position), self.transcript.oldest, self._open_count
        if start < stop:
            page = await self.read(start, stop)
            if (stop, openings) == (self.transcript.oldest, self._open_count):
                self.transcript.load_earlier(page)

    def handle_events(self, events: Iterable[ChatEvent]) -> None:
        status = None
        for event in events:
            if isinstance(event, ChatStatus):
                status = event
            else:
                self.handle_event(event)
        if status:
            self.set_status(status)

    def handle_event(self, event: ChatEvent) -> None:
        match event:
            case SessionOpened(launch, tail):
                self.launch = self.footer.launch = launch
                self.transcript.reset(launch.config.project.cwd, tail)
                self._open_count += 1
                if self.question and not self.question.answer.done():
                    self.transcript.add(self.question)
            case InputReturned(text):
                self.composer.restore_draft(text)
            case _:
                self.transcript.handle_event(event)

    def set_status(self, status: ChatStatus) -> None:
        before, self.status = self.status, status
        self.tray.status = self.status_line.status = self.footer.status = status
        self.status_line.redraw()
        self.footer.redraw()
        if (status.checklist, status.waiting) != (before.checklist, before.waiting):
            self.tray.fit_to_content()
        if before.busy_since and not status.busy_since:
            self.unread = not self.display
            if time.monotonic() - before.busy_since > LONG_TURN_SECONDS:
                self.post_message(self.Calling(f"Finished: {self.title}"))
        if (before.title, before.busy_since) != (status.title, status.busy_since):
            self._update_ticker()
            self.post_message(self.Changed())

    def _set_asking(self, asking: bool) -> None:
        self.status_line.asking = asking
        self.status_line.redraw()
        self.post_message(self.Changed())

    def _load_earlier_page(self) -> None:
        self.run_task(self.load_back_to(self.transcript.oldest - ENTRIES_PER_PAGE))

    def _update_ticker(self) -> None:
        if self._ticker and self.display and self.status.busy_since:
            self._ticker.resume()
        elif self._ticker:
            self._ticker.pause()

    def _tick(self) -> None:
        self.status_line.redraw()
        self.transcript.tick()
