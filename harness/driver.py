"""Drive a chat with no screen, as a front end would."""

import asyncio
import time
from collections import deque
from collections.abc import Callable

from neo_tui.agent.messages import ToolResult
from neo_tui.agent.retry import RetryPolicy
from neo_tui.chat.chat import Chat
from neo_tui.chat.events import ChatStatus
from neo_tui.chat.startup import StartupOptions
from neo_tui.session.entries import Receipt
from neo_tui.session.events import Alert, SavedEntry
from neo_tui.session.questions import Answer, Question


async def until(condition: Callable[[], object], seconds: float = 30) -> None:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError("the condition never held")
        await asyncio.sleep(0.005)


class Driver:
    """A chat whose events are recorded, and whose questions get the `answers` in order.

    With none left, the answer is the last option.
    """

    def __init__(self, startup: StartupOptions, session_id: str | None = None) -> None:
        self.events: list[object] = []
        self.questions: list[Question] = []
        self.answers: deque[Answer] = deque()
        self.chat = Chat(startup, self.events.append, lambda q: self.answer(q), session_id)
        self.chat.runtime.retry = RetryPolicy(attempts=4, first_delay=0.001)

    async def say(self, typed: str) -> None:
        await self.chat.submit(typed)
        await self.chat.idle()

    def events_of(self, kind: type) -> list:
        """Return the events and saved entries of one type."""
        events = (each.entry if isinstance(each, SavedEntry) else each for each in self.events)
        return [event for event in events if isinstance(event, kind)]

    @property
    def id(self) -> str:
        return self.chat.session.store.id

    @property
    def receipt(self) -> Receipt:
        return self.events_of(Receipt)[-1]

    @property
    def status(self) -> ChatStatus:
        return self.events_of(ChatStatus)[-1]

    @property
    def results(self) -> list[ToolResult]:
        return self.events_of(ToolResult)

    @property
    def alerts(self) -> list[str]:
        return [alert.text for alert in self.events_of(Alert)]

    async def answer(self, question: Question) -> Answer:
        self.questions.append(question)
        while question.ticks and self.answers and question.ticks.edit(str(self.answers[0])):
            self.answers.popleft()  # Such as "-2", which unticks an item.
        return self.answers.popleft() if self.answers else len(question.options) - 1
