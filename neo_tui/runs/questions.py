"""Ask a run's questions as decisions, since no user is attached.

A run gives up its slot while it waits for an answer.
"""

import asyncio
import re
from collections.abc import Awaitable, Callable

from neo_tui.journal.decisions import (
    Decision,
    DecisionOption,
    create_decision,
    find_decision,
    list_decisions,
    mark_used,
    options_from_labels,
)
from neo_tui.journal.entries import Origin, T, mask_for_origin
from neo_tui.runs.slots import acquire_slot
from neo_tui.runs.store import (
    BLOCKING_DECISIONS,
    POLL_SECONDS,
    add_run_notes,
    find_run,
    set_status,
)
from neo_tui.session.questions import Answer, Question
from neo_tui.store.database import Database

EXPIRES_IN = 24 * 3_600
UNANSWERED = "Nobody answered in time. Take the safest option and say which."
_NOT_ASKED = "A command was refused: the mask of a secret in it would have hidden shell syntax."
_SHELL_SYNTAX = re.compile(r"[\s;&|<>$`()]")


async def wait_for_decision(
    db: Database, id: str, give_up: Callable[[], bool] = lambda: False
) -> Decision:
    """Wait until a decision is answered or expires. It is still pending only after `give_up`."""
    while (decision := find_decision(db, id)).status == "pending" and not give_up():
        await asyncio.sleep(POLL_SECONDS)
    return decision


def list_blocking_decisions(db: Database, run_id: str) -> list[Decision]:
    """List the pending decisions that a run, or one of its steps, waits for."""
    pending = list_decisions(db, run_id, pending=True)
    return [each for each in pending if each.type in BLOCKING_DECISIONS]


class DecisionAsker:
    def __init__(
        self,
        db: Database,
        id: str,
        pause_lock: asyncio.Lock,
        save: Callable[[bool], Awaitable[None]],
    ) -> None:
        """`save` is told whether to commit what is not yet committed."""
        self.decisions_created = 0
        self._db, self._id, self._pause_lock, self._save = db, id, pause_lock, save
        self._waits: set[asyncio.Task[Decision]] = set()

    async def ask(self, question: Question) -> Answer:
        """Put a question as a decision, and wait for the answer.

        The wait goes on if the caller gives up, as when a connection times out. If this worker or a
        later one asks the same question again, it gets that answer.
        """
        if self._hides_shell_syntax(question.command or ""):
            add_run_notes(self._db, self._id, _NOT_ASKED)
            return len(question.keys) - 1
        await self._save(question.topic == "limit")
        wait = asyncio.create_task(self._wait_without_slot(self._find_or_create_decision(question)))
        self._waits.add(wait)
        wait.add_done_callback(self._waits.discard)
        decision = await asyncio.shield(wait)
        mark_used(self._db, decision.id)
        if not question.yes_or_no:
            return decision.given or UNANSWERED
        return question.keys.index(decision.given or question.keys[-1])

    async def wait_for_pending(self) -> None:
        """Wait for all of the run's blocking decisions, including an earlier worker's."""
        async with self._pause_lock:
            pending = list_blocking_decisions(self._db, self._id)
        for decision in pending:
            await self._wait_without_slot(decision)

    async def close(self) -> None:
        for wait in self._waits:
            wait.cancel()
        await asyncio.gather(*self._waits, return_exceptions=True)

    def _mask(self, value: T) -> T:
        return mask_for_origin(self._db, Origin(run_id=self._id), value)

    def _hides_shell_syntax(self, command: str) -> bool:
        """Whether masking would hide shell syntax, so the user could not see what they approve."""
        return _SHELL_SYNTAX.findall(self._mask(command)) != _SHELL_SYNTAX.findall(command)

    def _find_or_create_decision(self, question: Question) -> Decision:
        title, type = question.title.strip(), f"run.{question.topic}"
        parts = (question.command, question.path, question.diff, question.note)
        context = "\n\n".join(filter(None, parts))
        title, context, options = self._mask((title, context, _build_options(question)))
        for each in list_decisions(self._db, self._id, type):
            is_open = not each.used and each.status != "expired"
            if is_open and (each.question, each.context, each.options) == (title, context, options):
                return each
        self.decisions_created += 1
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

    async def _wait_without_slot(self, decision: Decision) -> Decision:
        async with self._pause_lock:
            if (decision := find_decision(self._db, decision.id)).status != "pending":
                return decision
            set_status(self._db, self._id, "waiting")
            decision = await wait_for_decision(self._db, decision.id)
            set_status(self._db, self._id, "queued")
            while not acquire_slot(self._db, self._id):
                await asyncio.sleep(POLL_SECONDS)
            return decision


def _build_options(question: Question) -> tuple[DecisionOption, ...]:
    if question.keys:
        return tuple(map(DecisionOption, question.keys, question.options))
    return options_from_labels(question.options)
