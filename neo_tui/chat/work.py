"""What keeps a chat busy: one turn at a time, those that wait for it, and `!commands`."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING

from neo_tui.agent.messages import Prompt
from neo_tui.chat.events import Returned
from neo_tui.chat.faults import message_of
from neo_tui.chat.outbox import Letter, Outbox
from neo_tui.chat.router import Turn
from neo_tui.chat.turns import run_shell, run_turn
from neo_tui.session.events import Alert

if TYPE_CHECKING:
    from neo_tui.chat.chat import Chat

Chore = Callable[[], Awaitable[object]]


class Work:
    def __init__(self, chat: "Chat", ended: Callable[[], None]) -> None:
        self.outbox = Outbox()
        self.turn: Turn | None = None
        self.since: float | None = None  # by time.monotonic(), while there are tasks
        self.main: asyncio.Task[None] | None = None
        self.shells: dict[asyncio.Task[None], str] = {}
        self._chat, self._ended = chat, ended

    @property
    def tasks(self) -> list[asyncio.Task[None]]:
        return [task for task in (self.main, *self.shells) if task]

    def post(self, letter: Letter) -> None:
        has_just_ended = self.main and self.main.done() and not self.outbox.letters
        self.outbox.letters.append(letter)
        if self.main and not has_just_ended:
            self._chat.publish()
        else:
            self.occupy()

    def occupy(self, first: Chore | None = None) -> None:
        """Be busy with `first`, if given, and then with each turn that waits."""
        self.main = self._begin(asyncio.create_task(self._work_through(first)))

    def run_beside(self, command: str) -> None:
        task = asyncio.create_task(run_shell(self._chat.session, command))
        self.shells[self._begin(task)] = command

    def _begin(self, task: asyncio.Task[None]) -> asyncio.Task[None]:
        self.since = self.since or time.monotonic()
        task.add_done_callback(self._end)
        return task

    async def _work_through(self, first: Chore | None) -> None:
        if first:
            await first()
        session = self._chat.session
        await self._chat.wiring.recorder.catch_up(session)
        while self.outbox.letters:
            letter = self.outbox.letters.pop(0)
            self.turn, self.since = letter.turn, time.monotonic()
            prompt = letter.prompt(session.context.commands)
            receipt = await run_turn(session, prompt, letter.turn.label, self._steering)
            if receipt.outcome != "completed":
                return

    def _steering(self) -> list[Prompt]:
        return self.outbox.take_steering(self._chat.session.context.commands)

    def _end(self, task: asyncio.Task[None]) -> None:
        if not task.cancelled() and (error := task.exception()):
            self._chat.emit(Alert(message_of(error)))
        self.shells.pop(task, None)
        if task is self.main:
            self.main = self.turn = None
            if undelivered := self.outbox.take_back():
                self._chat.emit(Returned(undelivered))
        if not self.tasks:
            self.since = None
        self._ended()
