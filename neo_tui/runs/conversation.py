"""Keep a run's agent at work until it calls `finish`, and recover when it cannot go on.

A request is retried inside the loop. Past that, the session is resumed, and then a fresh context
starts in the same clone.
"""

import asyncio
from contextlib import suppress
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from neo_tui.agent.events import Retrying, Stopped
from neo_tui.agent.messages import Prompt, Reply, text_block, well_formed
from neo_tui.agent.protocols import TransientError
from neo_tui.config.errors import NeoError
from neo_tui.journal import entries as journal
from neo_tui.runs.brief import Brief, advance, read_progress
from neo_tui.runs.briefing import messages_due, task_of
from neo_tui.runs.records import find_run, remark, update
from neo_tui.runs.run_tools import Finish, Note
from neo_tui.runs.seal import allows_no_push
from neo_tui.safety.grant import Access, Grant
from neo_tui.session.budget import OverBudget
from neo_tui.session.entries import Steps
from neo_tui.session.events import Alert, Recorded, SessionEvent
from neo_tui.session.hooked_turn import hooked_turn
from neo_tui.session.log import Deleted, Log
from neo_tui.session.reviews import latest_review
from neo_tui.session.session import Session
from neo_tui.session.wiring import Wiring
from neo_tui.workflow.checklist import Checklist, Step

LADDER = ("resume", "resume", "fresh")  # after each setback in a row
FIRST_DELAY = 1.0  # seconds, doubled at each rung
MOST_SETBACKS = 12

_NO_FINISH = "The agent stopped without calling `finish`."
_HOPELESS = (401, 403, 404)  # a wrong key or model, which no context can mend


class Conversation:
    def __init__(self, wiring: Wiring, brief: Brief) -> None:
        self._wiring, self._db, self._brief, self._id = wiring, wiring.db, brief, brief.start.run_id
        self._heard: set[str] = set()
        self._made_calls = False
        if brief.order.sealed:
            wiring.approvals.seal()
        elif brief.order.cannot_push:
            wiring.approvals.confine(allows_no_push)
        wiring.extra_tools += [Note, lambda s: Finish(s, brief.role.result, self._claim)]
        self._began = (id := find_run(self._db, self._id).session_id) is not None
        log = None
        with suppress(Deleted):
            log = Log.reopen(self._db, wiring.config.place, id, "run") if id else None
        self.session = self._open(log)

    async def until_claim(self) -> dict[str, Any]:
        """What the agent gave `finish`. Raises `NeoError` when nothing more can be tried."""
        rung, words = 0, read_progress(self._db, self._id).feedback or "You were stopped. Go on."
        for _ in range(MOST_SETBACKS):
            self._made_calls = False
            stopped = await hooked_turn(self.session, self._prompt(words), self.due)
            claim = read_progress(self._db, self._id).claim
            if claim and stopped.outcome == "completed":
                return claim
            advance(self._db, self._id, claim=None)  # A `turn_end` hook may have refused it.
            reason = stopped.reason or _NO_FINISH
            rung = 0 if self._made_calls and self._may_pass(stopped) else rung
            if rung == len(LADDER) or self._is_hopeless():
                break
            await self._recover(rung, reason)
            rung, words = rung + 1, f"{reason} Go on with the task, and end by calling `finish`."
        raise NeoError(reason)

    def due(self) -> list[Prompt]:
        return messages_due(self._db, self._id, self._heard)

    def _prompt(self, words: str) -> Prompt:
        if self.session.log.read(kinds=[Prompt], last=1):
            first = Prompt([text_block(words)])
        else:
            first, self._began = task_of(self._db, self._brief, self._began), True
        prompts = [first, *self.due()]
        typed = "\n\n".join(prompt.typed for prompt in prompts if prompt.typed)
        return Prompt([block for prompt in prompts for block in prompt.content], typed)

    def _may_pass(self, stopped: Stopped) -> bool:
        """Whether the setback says nothing against this context."""
        cause = self.session.failure and self.session.failure.__cause__
        return stopped.outcome == "completed" or isinstance(cause, TransientError)

    def _is_hopeless(self) -> bool:
        failure = self.session.failure
        status = getattr(failure and failure.__cause__, "status_code", None)
        return isinstance(failure, OverBudget) or status in _HOPELESS

    async def _recover(self, rung: int, reason: str) -> None:
        journal.note(self._db, self.session.origin, f"run.recovery.{LADDER[rung]}", reason)
        await asyncio.sleep(FIRST_DELAY * 2**rung)
        if LADDER[rung] == "fresh":
            old = self.session
            self.session = self._open(None, old.checklist)
            if review := latest_review(old.log):
                self.session.record(review)
            old.close()

    def _open(self, log: Log | None, checklist: Checklist | None = None) -> Session:
        order, role, wiring = self._brief.order, self._brief.role, self._wiring
        model = role.model or self._brief.settings.model
        log = log or Log(self._db, wiring.config.place, model, "run")
        working = Path(__file__).with_name("working.md").read_text("utf-8")
        tools = (*role.tools, "workflow") if order.criteria else role.tools
        role = replace(role, prompt=f"{role.prompt}\n\n{working}", tools=tools)
        grant = Grant(Access.READ if role.read_only else Access.WRITE, order.yolo)
        session = Session(wiring, log, lambda event: self._hear(log, event), lambda: grant, role)
        session.reminder = self._reminder
        self._heard.clear()
        for each in log.read(kinds=[Prompt]):
            self._hear(log, each)
        checklist = checklist or Checklist(tuple(map(Step, well_formed([*order.criteria]))))
        if checklist.steps and not log.length:
            session.record(Steps(checklist))
        return session

    def _reminder(self) -> Prompt:
        prompts = [task_of(self._db, self._brief, True)]
        prompts += [
            p for p in messages_due(self._db, self._id, ()) if p.content[0]["text"] in self._heard
        ]
        return Prompt([block for prompt in prompts for block in prompt.content])

    def _claim(self, result: dict[str, Any]) -> None:
        advance(self._db, self._id, claim=result, feedback="")

    def _hear(self, log: Log, event: SessionEvent) -> None:
        match event:
            case Recorded(entry=Prompt(content)):
                self._heard.update(block["text"] for block in content)
                update(self._db, self._id, session_id=log.id)
            case Recorded(entry=Reply() as reply):
                self._made_calls |= bool(reply.calls)
            case Recorded(entry=Steps(checklist)):
                done = f"{checklist.done}/{len(checklist.steps)}" if checklist.steps else ""
                update(self._db, self._id, step=checklist.progress or done)
            case Retrying():
                journal.note(self._db, self.session.origin, "run.recovery.retry", event.reason)
            case Alert(text):
                remark(self._db, self._id, text)
