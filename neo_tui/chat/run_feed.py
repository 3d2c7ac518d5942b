"""Follow a background run from outside its process."""

import time
from collections.abc import Callable

from neo_tui.chat.events import ChatEvent, Info, Status
from neo_tui.chat.feed import Feed
from neo_tui.chat.launch import Launch
from neo_tui.chat.router import is_for_neo, slash_command
from neo_tui.config.errors import NeoError, UsageError
from neo_tui.config.wording import literal
from neo_tui.journal.decisions import list_decisions
from neo_tui.runs import control
from neo_tui.runs.records import ENDED, Run, find_run
from neo_tui.runs.report import report_of
from neo_tui.session.entries import Spend, Steps
from neo_tui.session.log import read_entries
from neo_tui.session.questions import Asker
from neo_tui.workflow.checklist import Checklist


class RunFeed(Feed):
    def __init__(
        self, launch: Launch, run_id: str, emit: Callable[[ChatEvent], None], asker: Asker
    ) -> None:
        self._id = run_id
        self._checklist = Checklist()
        self._run: Run | None = None
        super().__init__(launch, emit, asker)

    def submit(self, typed: str) -> None:
        if slash_command(typed) or is_for_neo(typed):
            raise UsageError("That belongs in a chat's tab. Words typed here nudge the run.")
        control.nudge(self._db, self._id, typed)
        self._emit(Info(f"*Nudged:* {literal(typed)}"))

    def _look(self) -> None:
        try:
            run = find_run(self._db, self._id)
        except NeoError:
            raise NeoError(f"Run {self._id} has been removed.") from None
        if run.session_id and self._read_on(run.session_id):
            for each in read_entries(self._db, run.session_id, kinds=[Steps], last=1):
                assert isinstance(each.entry, Steps)
                self._checklist = each.entry.checklist
        self._ask(list_decisions(self._db, run.id, pending=True))
        before, self._run = self._run, run
        if before is None or before.status != run.status:
            if run.status in ENDED:
                self._emit(Info(report_of(run)))
            elif run.status in ("paused", "interrupted"):
                self._emit(Info(f"This run is {run.status}. Resume it from `/runs`."))
        self._publish(self._status_of(run))

    def _status_of(self, run: Run) -> Status:
        began = self._status.busy_since or time.monotonic() - run.seconds
        return Status(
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
