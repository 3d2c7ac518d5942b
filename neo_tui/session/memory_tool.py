"""The `memory` tool."""

import asyncio
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from neo_tui.config.wording import counted
from neo_tui.memory.notes import Kind
from neo_tui.memory.recall import framed
from neo_tui.memory.writing import Fields, Writer, parse_expiry
from neo_tui.session.entries import Forgot
from neo_tui.session.notebook import look_up
from neo_tui.tools.tool import Arguments, Output, Permit, Tool

if TYPE_CHECKING:
    from neo_tui.session.session import Session

MOST_FOUND = 8


class MemoryArguments(Arguments, frozen=True):
    action: Literal["search", "write", "update", "forget"]
    text: str = ""
    id: str = ""
    type: Kind | None = None
    expires: str = ""
    outcome: str = ""


@dataclass(frozen=True)
class MemoryTool(Tool[MemoryArguments]):
    """Notes kept across sessions. Write only what will matter again and is not in the files. A
    focus needs `expires` (2d); a task takes `outcome`."""

    name = "memory"
    arguments = MemoryArguments

    session: "Session"

    def only_reads(self, args: MemoryArguments) -> bool:
        return True  # Notes are not files, so there is nothing to checkpoint or to keep in order.

    async def run(self, args: MemoryArguments, permit: Permit) -> Output:
        match args.action:
            case "search":
                return await self._search(args.text)
            case "write":
                note = self._writer().write(**_fields(args))
                return Output(f"Wrote note {note.id}.", f"{note.type} {note.id}")
            case "update":
                note = self._writer().update(args.id, **_fields(args))
                return Output(f"Updated note {note.id}.", "updated")
            case "forget":
                note = self._writer().forget(args.id)
                self.session.top.record(Forgot(note.id))
                return Output(f"Forgot note {note.id}.", "forgotten")

    async def _search(self, query: str) -> Output:
        place, problems = self.session.wiring.config.place, list[str]()
        notes = await asyncio.to_thread(look_up, place, query, problems.append, MOST_FOUND)
        for problem in problems:
            self.session.alert(problem)
        return Output(framed(notes) if notes else "No note matches.", counted(len(notes), "note"))

    def _writer(self) -> Writer:
        wiring, origin = self.session.wiring, self.session.origin
        where = f"run {origin.run_id}" if origin.run_id else f"session {origin.session_id}"
        author = f"{origin.agent} agent, {where}"
        return Writer(wiring.db, wiring.repository, wiring.masker.mask, author, origin.session_id)


def _fields(args: MemoryArguments) -> Fields:
    fields = Fields()
    if args.text:
        fields["content"] = args.text
    if args.type:
        fields["type"] = args.type
    if args.expires:
        fields["expires_at"] = parse_expiry(args.expires)
    if args.outcome:
        fields["outcome"] = args.outcome
    return fields
