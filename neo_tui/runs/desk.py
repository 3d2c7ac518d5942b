"""A run has nobody to ask, so each question is a decision, and the run waits with no slot."""

import asyncio
import re
from collections.abc import Awaitable, Callable

from neo_tui.journal.decisions import (
    Decision,
    Option,
    create_decision,
    find_decision,
    list_decisions,
    mark_used,
)
from neo_tui.journal.entries import Origin, T, masked
from neo_tui.runs.admission import POLL_SECONDS, take_slot
from neo_tui.runs.records import HOLDS_UP, Status, find_run, remark, set_status
from neo_tui.session.questions import Answer, Question
from neo_tui.store.database import Database, transaction

EXPIRES_IN = 24 * 3_600
UNANSWERED = "Nobody answered in time. Take the safest option and say which."
_NOT_ASKED = "A command was refused: the mask of a secret in it would have hidden shell syntax."
_SHELL_SYNTAX = re.compile(r"[\s;&|<>$`()]")


class Desk:
    def __init__(
        self,
        db: Database,
        id: str,
        standstill: asyncio.Lock,
        save: Callable[[bool], Awaitable[None]],
    ) -> None:
        """`save` is told whether to commit what is not yet committed."""
        self.raised = 0
        self._db, self._id, self._standstill, self._save = db, id, standstill, save
        self._waits: set[asyncio.Task[Decision]] = set()

    async def ask(self, question: Question) -> Answer:
        """The wait outlasts its asker, such as a connection that times out. If the same question
        is put again, by this worker or a later one, it gets that answer."""
        if self._hides_shell_syntax(question.command or ""):
            remark(self._db, self._id, _NOT_ASKED)
            return len(question.keys) - 1
        await self._save(question.topic == "limit")
        wait = asyncio.create_task(self._wait_for(self._decision_for(question)))
        self._waits.add(wait)
        wait.add_done_callback(self._waits.discard)
        decision = await asyncio.shield(wait)
        mark_used(self._db, decision.id)
        if not question.yes_or_no:
            return decision.given or UNANSWERED
        return question.keys.index(decision.given or question.keys[-1])

    async def settled(self) -> None:
        """Wait for whatever is still asked, also by an earlier worker."""
        async with self._standstill:
            pending = list_decisions(self._db, self._id, pending=True)
        for decision in pending:
            if decision.type in HOLDS_UP:
                await self._wait_for(decision)

    async def close(self) -> None:
        for wait in self._waits:
            wait.cancel()
        await asyncio.gather(*self._waits, return_exceptions=True)

    def _masked(self, value: T) -> T:
        return masked(self._db, Origin(run_id=self._id), value)

    def _hides_shell_syntax(self, command: str) -> bool:
        """A decision is masked, and nobody can agree to a command that they see only part of."""
        return _SHELL_SYNTAX.findall(self._masked(command)) != _SHELL_SYNTAX.findall(command)

    def _decision_for(self, question: Question) -> Decision:
        title, type = question.title.strip(), f"run.{question.topic}"
        parts = (question.command, question.path, question.diff, question.note)
        context = "\n\n".join(filter(None, parts))
        title, context, options = self._masked((title, context, _options(question)))
        for each in list_decisions(self._db, self._id, type):
            is_open = not each.used and each.status != "expired"
            if is_open and (each.question, each.context, each.options) == (title, context, options):
                return each
        self.raised += 1
        return create_decision(
            self._db,
            find_run(self._db, self._id).origin,
            title,
            options,
            type=type,
            context=context,
            takes_words=not question.yes_or_no,
            expires_in=EXPIRES_IN,
        )

    async def _wait_for(self, decision: Decision) -> Decision:
        async with self._standstill:
            if (decision := find_decision(self._db, decision.id)).status != "pending":
                return decision
            self._become("waiting")
            while (decision := find_decision(self._db, decision.id)).status == "pending":
                await asyncio.sleep(POLL_SECONDS)
            self._become("queued")
            while not take_slot(self._db, self._id):
                await asyncio.sleep(POLL_SECONDS)
            return decision

    def _become(self, status: Status) -> None:
        with transaction(self._db):
            set_status(self._db, self._id, status)


def _options(question: Question) -> tuple[Option, ...]:
    if question.keys:
        return tuple(map(Option, question.keys, question.options))
    labels = {text.strip().casefold(): text.strip() for text in question.options if text.strip()}
    return tuple(Option(label, label) for label in labels.values())
