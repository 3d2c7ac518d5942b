"""Follow a session that another process writes, as the events of a chat."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Callable

from msgspec.structs import replace

from neo_tui.agent.events import CallStarted
from neo_tui.agent.messages import Reply
from neo_tui.chat.background import put_decision
from neo_tui.chat.events import TAIL, ChatEvent, Opened, Status
from neo_tui.chat.faults import message_of
from neo_tui.chat.launch import Launch
from neo_tui.journal.decisions import Decision
from neo_tui.session.events import Alert, Recorded
from neo_tui.session.log import read_entries
from neo_tui.session.questions import Asker
from neo_tui.store.database import connect

POLL_SECONDS = 0.4


class Feed(ABC):
    def __init__(self, launch: Launch, emit: Callable[[ChatEvent], None], asker: Asker) -> None:
        self._launch, self._emit, self._asker = launch, emit, asker
        self._db = connect()
        self._session_id, self._length = "", 0
        self._status = Status()
        self._asking: dict[str, asyncio.Task[None]] = {}
        self._look()
        self._following = asyncio.create_task(self._follow())

    @abstractmethod
    def submit(self, typed: str) -> object: ...

    @abstractmethod
    def _look(self) -> None: ...

    def read(self, start: int, stop: int) -> list[Recorded]:
        return read_entries(self._db, self._session_id, start, stop)

    async def close(self) -> None:
        for task in (tasks := [self._following, *self._asking.values()]):
            task.cancel()
        await asyncio.wait(tasks)
        self._db.close()

    async def _follow(self) -> None:
        try:
            while True:
                await asyncio.sleep(POLL_SECONDS)
                self._look()
        except Exception as error:
            self._emit(Alert(message_of(error)))
        self._ask([])
        self._publish(replace(self._status, busy_since=None))

    def _read_on(self, session_id: str) -> list[Recorded]:
        """Returns what is new."""
        if session_id == self._session_id:
            entries = read_entries(self._db, session_id, self._length)
            for each in entries:
                self._emit(each)
                for call in each.entry.calls[:1] if isinstance(each.entry, Reply) else ():
                    self._emit(CallStarted(call))
        else:  # Its first context, or a fresh one.
            entries = read_entries(self._db, session_id, last=TAIL)
            self._session_id, self._length = session_id, 0
            self._emit(Opened(self._launch, entries))
        if entries:
            self._length = entries[-1].position + 1
        return entries

    def _ask(self, pending: list[Decision]) -> None:
        """Each once, and one at a time."""
        for id, task in self._asking.items():
            if id not in (decision.id for decision in pending):
                task.cancel()  # It was answered elsewhere, or has expired.
        unasked = [decision for decision in pending if decision.id not in self._asking]
        if unasked and all(task.done() for task in self._asking.values()):
            self._asking[unasked[0].id] = asyncio.create_task(self._put(unasked[0]))

    async def _put(self, decision: Decision) -> None:
        try:
            await put_decision(decision, self._asker)
        except Exception as error:
            self._emit(Alert(message_of(error)))

    def _publish(self, status: Status) -> None:
        if status != self._status:
            self._status = status
            self._emit(status)
