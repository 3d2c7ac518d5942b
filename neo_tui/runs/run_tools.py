"""The tools that only a run's agent has: `finish` and `note`."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any

import msgspec

from neo_tui.agent.messages import Reply
from neo_tui.journal import entries as journal
from neo_tui.role.results import WRITTEN, ResultKind
from neo_tui.runs.records import NoteKind
from neo_tui.session.reviews import review_result
from neo_tui.session.session import Session
from neo_tui.tools.tool import Arguments, Output, Permit, Tool, ToolError

_BOOKKEEPING = ("workflow", "note")  # Their results could not change what the agent claims.


class Finish(Tool[Any]):
    """End the run with its result. Call it alone, and last."""

    name = "finish"

    def __init__(
        self, session: Session, kind: ResultKind, claim: Callable[[dict[str, Any]], None]
    ) -> None:
        self.arguments = WRITTEN[kind]
        self._session, self._kind, self._claim = session, kind, claim

    async def run(self, args: Any, permit: Permit) -> Output:
        self._check_results_were_seen()
        is_done = getattr(args, "status", "completed") == "completed"
        if is_done and self._kind == "change" and (left := self._session.checklist.unfinished):
            raise ToolError(
                f"Not finished: these steps are not done: {'; '.join(left)}. Do them, and tick "
                "them with `workflow`. If you cannot, finish as `failed` or `escalated`."
            )
        result = {"kind": self._kind, **msgspec.to_builtins(args)}
        if self._kind == "findings":
            result |= review_result(self._session.log, args.summary)
        self._claim(result)
        self._session.end_turn()
        return Output("Recorded.")

    def _check_results_were_seen(self) -> None:
        """Refuse a `finish` that was written before the results of the calls beside it."""
        reply = self._session.log.read(kinds=[Reply], last=1)[-1].entry
        assert isinstance(reply, Reply)
        others = [call.name for call in reply.calls if call.name not in _BOOKKEEPING]
        if others != [self.name]:
            raise ToolError(
                "Not finished: `finish` was sent with other calls. Read their results, and then "
                "call it alone."
            )


class NoteArguments(Arguments, frozen=True):
    kind: NoteKind
    text: Annotated[str, msgspec.Meta(min_length=1, max_length=journal.MAX_TEXT)]


@dataclass(frozen=True)
class Note(Tool[NoteArguments]):
    """Write in the run's journal, for the user and for a fresh context of yours."""

    name = "note"
    arguments = NoteArguments

    session: Session

    async def run(self, args: NoteArguments, permit: Permit) -> Output:
        journal.write(self.session.wiring.db, self.session.origin, args.kind, args.text)
        return Output("Noted.", args.kind)
