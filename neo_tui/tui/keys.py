"""Decide whose a key is: the completions', a question's, the transcript's or the composer's."""

import time
from typing import TYPE_CHECKING

from textual import events

from neo_tui.chat.keyboard import is_command
from neo_tui.tui.blocks.question import QuestionBox

if TYPE_CHECKING:
    from neo_tui.tui.tab import Tab

QUIT_SECONDS = 2.0


class Keys:
    def __init__(self, tab: "Tab") -> None:
        self._tab = tab
        self._token = self._offered_for = ""
        self._cancelled_at = float("-inf")

    def claim(self, event: events.Key) -> bool:
        return (
            self._for_completions(event.key) or self._for_question(event) or self._for_chat(event)
        )

    def edited(self) -> None:
        box = self._tab.question
        if box and box.armed and self._tab.composer.text:
            box.armed = False
            self._tab.redraw_question()
        if (token := self._tab.composer.token) != self._token:
            self._token = token
            if token:
                self._tab.attempt(self._offer(token))
            else:
                self._tab.tray.offer([])

    async def _offer(self, token: str) -> None:
        completions = await self._tab.complete(token)
        if token == self._token:
            self._offered_for = token
            self._tab.tray.offer(completions)

    def _for_completions(self, key: str) -> bool:
        tray = self._tab.tray
        if not tray.completions:
            return False
        choice = tray.completions[tray.chosen].text
        match key:
            case "up" | "down":
                tray.move(-1 if key == "up" else 1)
            case "escape":
                tray.offer([])
            case "tab" | "enter" if self._offered_for == self._token:
                if key == "enter" and choice.lower() == self._token.lower():
                    return False
                self._tab.composer.complete(choice)
            case _:
                return False
        return True

    def _for_question(self, event: events.Key) -> bool:
        """Letters always go to the composer. A draft older than the question is not its answer."""
        tab, box = self._tab, self._tab.question
        if box is None or tab.covered:  # Nobody has read a covered question.
            return False
        if event.key not in ("up", "down"):
            box.note_typing(event.time)
        match event.key:
            case "tab" if ticks := box.question.ticks:
                from neo_tui.tui.tick_list import TickList  # Not needed for the first paint.

                tick_list = TickList(ticks, tab.transcript.palette)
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
            composer.take()
            box.armed = True
            self._tab.redraw_question()
            return True
        answer = question.interpret(composer.draft)
        if isinstance(answer, str) and not question.takes_words:
            box.settle(answer)
            return False
        if not box.takes_key_at(composer.begun_at, 0):
            return False
        if not composer.continue_line():
            typed = composer.take()
            if isinstance(answer, str):
                self._tab.remember(typed)
            box.settle(answer)
        return True

    def _answer_with_cursor(self, box: QuestionBox, moment: float) -> None:
        tab = self._tab
        if not (box.question.options and tab.transcript.following):
            return  # This Enter only brings the question into view.
        if not box.armed:
            tab.status_line.hint("Type a number, or choose with ↑ or ↓ first")
        elif box.takes_key_at(moment, tab.composer.typed_at):
            box.settle(box.chosen)

    def _for_chat(self, event: events.Key) -> bool:
        tab = self._tab
        match event.key:
            case "enter":
                if not tab.composer.continue_line() and tab.composer.text.strip():
                    tab.submit(tab.composer.take())
            case "escape":
                tab.interrupt()
            case "ctrl+c":
                self._cancel()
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

    def _cancel(self) -> None:
        tab, now = self._tab, time.monotonic()
        if now - self._cancelled_at < QUIT_SECONDS and not tab.composer.text:
            tab.post_message(tab.Quit())
            return
        self._cancelled_at = now
        if tab.composer.text:
            tab.remember(tab.composer.take())
        else:
            tab.interrupt()
        tab.status_line.hint("ctrl+c again to quit")
