"""Follow a background run from outside its process, as the events of a chat."""

import asyncio
import time
from collections.abc import Callable

from msgspec.structs import replace

from neo_tui.agent.events import CallStarted
from neo_tui.agent.messages import Reply
from neo_tui.chat.background import put_decision
from neo_tui.chat.events import TAIL, ChatEvent, Info, Opened, Status
from neo_tui.chat.faults import message_of
from neo_tui.chat.launch import Launch
from neo_tui.chat.router import is_for_neo, slash_command
from neo_tui.config.errors import NeoError, UsageError
from neo_tui.config.wording import literal
from neo_tui.journal.decisions import Decision, list_decisions
from neo_tui.runs import control
from neo_tui.runs.records import ENDED, Run, find_run
from neo_tui.runs.report import report_of
from neo_tui.session.entries import Spend, Steps
from neo_tui.session.events import Alert, Recorded
from neo_tui.session.log import read_entries
from neo_tui.session.questions import Asker
from neo_tui.store.database import connect
from neo_tui.workflow.checklist import Checklist

POLL_SECONDS = 0.4


class RunFeed:
    def __init__(
        self, launch: Launch, run_id: str, emit: Callable[[ChatEvent], None], asker: Asker
    ) -> None:
        self._launch, self._id, self._emit, self._asker = launch, run_id, emit, asker
        self._db = connect()
        self._session_id, self._length = "", 0
        self._checklist = Checklist()
        self._status = Status()
        self._run: Run | None = None
        self._asking: dict[str, asyncio.Task[None]] = {}
        self._look()
        self._following = asyncio.create_task(self._follow())

    def submit(self, typed: str) -> None:
        if slash_command(typed) or is_for_neo(typed):
            raise UsageError("That belongs in a chat's tab. Words typed here nudge the run.")
        control.nudge(self._db, self._id, typed)
        self._emit(Info(f"*Nudged:* {literal(typed)}"))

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
        except NeoError:
            self._emit(Alert(f"Run {self._id} has been removed."))
        except Exception as error:
            self._emit(Alert(message_of(error)))
        self._ask([])
        self._emit(replace(self._status, busy_since=None))

    def _look(self) -> None:
        run = find_run(self._db, self._id)
        self._read_on(run)
        self._ask(list_decisions(self._db, run.id, pending=True))
        self._publish(run)

    def _read_on(self, run: Run) -> None:
        if not run.session_id:
            return
        if run.session_id == self._session_id:
            entries = read_entries(self._db, run.session_id, self._length)
            for each in entries:
                self._emit(each)
                for call in each.entry.calls[:1] if isinstance(each.entry, Reply) else ():
                    self._emit(CallStarted(call))
        else:  # Its first context, or a fresh one.
            entries = read_entries(self._db, run.session_id, last=TAIL)
            self._session_id, self._length = run.session_id, 0
            self._emit(Opened(self._launch, entries))
        if entries:
            self._length = entries[-1].position + 1
            for each in read_entries(self._db, run.session_id, kinds=[Steps], last=1):
                assert isinstance(each.entry, Steps)
                self._checklist = each.entry.checklist

    def _ask(self, pending: list[Decision]) -> None:
        for id, task in self._asking.items():
            if id not in (decision.id for decision in pending):
                task.cancel()  # It was answered elsewhere, or has expired.
        for decision in pending:
            if decision.id not in self._asking:
                self._asking[decision.id] = asyncio.create_task(self._put(decision))

    async def _put(self, decision: Decision) -> None:
        try:
            await put_decision(decision, self._asker)
        except Exception as error:
            self._emit(Alert(message_of(error)))

    def _publish(self, run: Run) -> None:
        before, self._run = self._run, run
        if before is None or before.status != run.status:
            if run.status in ENDED:
                self._emit(Info(report_of(run)))
            elif run.status in ("paused", "interrupted"):
                self._emit(Info(f"This run is {run.status}. Resume it from `/runs`."))
        began = self._status.busy_since or time.monotonic() - run.seconds
        status = Status(
            session_id=self._session_id,
            title=f"{run.id[:4]} {run.title}",
            model=run.agent,
            branch=run.branch or "",
            spend=Spend(run.cost_usd, run.unpriced),
            busy_since=began if run.status in ("queued", "running") else None,
            label=run.agent.capitalize(),
            activity="Waiting for a slot" if run.status == "queued" else "",
            checklist=self._checklist,
        )
        if status != self._status:
            self._status = status
            self._emit(status)
