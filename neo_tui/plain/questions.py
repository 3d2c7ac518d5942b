"""Put questions one at a time, and tell an answer from a line that was meant for something else."""

import asyncio
import time
from collections.abc import Callable

from msgspec import Struct

from neo_tui.chat.events import PAUSE_SECONDS
from neo_tui.chat.keyboard import is_command
from neo_tui.plain.wording import question_words, ways_to_answer
from neo_tui.session.questions import Answer, Question

NOBODY = "Nobody is here to answer."


class _Open(Struct):
    question: Question
    shown_at: float
    answer: asyncio.Future[Answer]


class Questions:
    def __init__(
        self, say: Callable[[str], None], changed: Callable[[], None], attended: bool
    ) -> None:
        self._say, self._changed, self._attended = say, changed, attended
        self._one_at_a_time = asyncio.Lock()
        self._open: _Open | None = None

    @property
    def waiting(self) -> bool:
        return self._open is not None and not self._open.answer.done()

    async def ask(self, question: Question) -> Answer:
        if not self._attended:
            self._say(f"{question_words(question)}\nSkipped: only a terminal can answer.")
            return NOBODY
        if self._open and self.waiting and not self._open.question.takes_words:
            self._open.answer.set_result("")  # One of neo's own that was left open gives way.
        async with self._one_at_a_time:
            self._say(f"{question_words(question)}\n{ways_to_answer(question)}")
            answer = asyncio.get_running_loop().create_future()
            self._open = _Open(question, time.monotonic(), answer)
            self._changed()
            try:
                return await self._open.answer
            finally:
                self._open = None
                self._changed()

    def cancel(self) -> None:
        if self._open:
            self._open.answer.cancel()

    def claim(self, line: str, begun: float) -> bool:
        """Whether the line is dealt with. If not, it is a message or a command."""
        if not (self._open and self.waiting) or is_command(line):
            return False
        question, answer = self._open.question, self._open.question.interpret(line)
        if begun < self._open.shown_at + PAUSE_SECONDS:
            self._open.shown_at = time.monotonic()  # It is not read until the typing pauses.
            self._say(f"That was begun too early to be an answer. {ways_to_answer(question)}")
            return isinstance(answer, int)  # Alone, a `y` would mean nothing to the model.
        if isinstance(answer, int):
            self._open.answer.set_result(answer)
        elif question.ticks and (outcome := question.ticks.edit(answer)):
            self._say(outcome)
        elif answer.isdecimal() and (question.yes_or_no or not question.takes_words):
            self._say(f"The numbers go from 1 to {len(question.options)}.")
        elif not question.takes_words:
            self._open.answer.set_result("")
            return False
        elif answer:
            self._open.answer.set_result(answer)
        else:
            self._say(ways_to_answer(question))
        return True
