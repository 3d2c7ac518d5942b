"""One turn of a supervisor's long conversation."""

import math
import time
from collections.abc import Iterator
from contextlib import suppress

from neo_tui.agent.messages import Prompt, Reply, text_block, well_formed
from neo_tui.agent.protocols import ProviderError
from neo_tui.config.errors import NeoError
from neo_tui.config.wording import dollars
from neo_tui.journal import spending
from neo_tui.journal.entries import Logged
from neo_tui.runs.tools import ReadRuns
from neo_tui.session.budget import OverBudget
from neo_tui.session.entries import Ending, Receipt, Told
from neo_tui.session.events import Alert, Recorded, SessionEvent
from neo_tui.session.session import Session
from neo_tui.store.repositories import storable
from neo_tui.supervisor.activity import SAID
from neo_tui.supervisor.allowance import midnight
from neo_tui.supervisor.catalog import catalog_of
from neo_tui.supervisor.mail import MESSAGE, NEWS, letters
from neo_tui.supervisor.records import update
from neo_tui.supervisor.requests import Raise, request
from neo_tui.supervisor.station import Station
from neo_tui.supervisor.tools import Consult, Delegate, Steer
from neo_tui.supervisor.turns import hold_to_cap, opened

READING = ("read_file", "grep", "glob", "memory")
# The cache has mostly lapsed by the next turn, which then pays for every token of the history.
COMPACT_AT = 60_000


class Capped(NeoError):
    """Nothing more can be spent today."""


async def take_turn(station: Station) -> None:
    """Raises `NeoError` if it does not reach its end."""
    post, id = _Post(station), station.record().session_id
    async with opened(station, "supervisor.md", READING, "supervisor", id, post.hear) as session:
        session.wiring.extra_tools += [
            lambda session: Delegate(station, session),
            ReadRuns,
            lambda _: Steer(station),
            lambda _: Consult(station),
        ]
        began, spent = time.monotonic(), session.log.spend
        outcome: Ending = "interrupted"  # It stays so if the task is cancelled.
        reason = ""
        try:
            stopped = await session.turn(post.opening(session), lambda: post.more(session))
            outcome, reason = stopped.outcome, stopped.reason
        finally:
            seconds, spend = round(time.monotonic() - began, 2), session.log.spend.since(spent)
            session.record(Receipt("", outcome, seconds, spend, reason))
        if isinstance(session.failure, OverBudget):
            _report_cap(station, session.failure)
            raise Capped(reason)
        if outcome != "completed":
            raise NeoError(reason)
        update(station.db, station.name, owes_turn=False)
        if session.context.tokens > COMPACT_AT:
            with suppress(ProviderError):  # It is tried again after the next turn.
                await session.compact("each open goal, its runs, and what is awaited")


class _Post:
    """Brings letters to the session. One counts as heard once it is saved there."""

    def __init__(self, station: Station) -> None:
        self._station, self._taken, self._session_id = station, station.record().heard, ""

    def opening(self, session: Session) -> Prompt:
        self._session_id, station = session.log.id, self._station
        allowance, catalog = station.allowance(), well_formed(catalog_of(station.place))
        held = (block for turn in session.context.history.turns() for block in turn["content"])
        is_known = any(block.get("text") == catalog for block in held)
        state = (
            f"(It is {time.strftime('%A %Y-%m-%d %H:%M %Z')}. Of today's cap of"
            f" {dollars(allowance.cap_usd)}, {dollars(allowance.spent_usd)} is spent."
            + " Your last turn broke off: see what it did, and finish it."
            * station.record().owes_turn
            + ")"
        )
        blocks = [*[text_block(catalog)] * (not is_known), text_block(state)]
        prompt = next(iter(self.more(session)), Prompt([]))
        return Prompt(blocks + prompt.content, prompt.typed)

    def more(self, session: Session) -> list[Prompt]:
        station = self._station
        hold_to_cap(station, session)  # A run that it has just started holds part of it.
        unheard = letters(station.db, station.name, (MESSAGE, NEWS), self._taken)
        if not any(each.data.get("wakes", True) for each in unheard):
            return []
        self._taken = unheard[-1].id
        for each in unheard:
            if each.type == NEWS:
                session.record(Told(each.data["words"]))
        messages = [each for each in unheard if each.type == MESSAGE]
        texts = [text for each in messages for text in self._texts_of(each)]
        blocks = map(text_block, texts or ["(There is news. Do what it calls for, if anything.)"])
        return [Prompt(list(blocks), "\n\n".join(each.data["words"] for each in messages))]

    def hear(self, event: SessionEvent) -> None:
        station = self._station
        match event:
            case Recorded(entry=Prompt()):
                saved = {"heard": self._taken, "session_id": self._session_id, "owes_turn": True}
                update(station.db, station.name, **saved)
            case Recorded(entry=Reply() as reply) if reply.text.strip():
                station.note(SAID, reply.text, words=reply.text)
            case Alert(text):
                station.note("supervisor.alert", text)

    def _texts_of(self, message: Logged) -> Iterator[str]:
        if (folder := message.data["folder"]) != storable(self._station.place.root):
            yield f"(The user writes from {folder}. For work there, give that as `repo`.)"
        yield message.data["words"]


def _report_cap(station: Station, over: OverBudget) -> None:
    if not over.own:
        return station.warn("supervisor.capped", "The supervisor waits for tomorrow.", str(over))
    more = math.ceil(over.own)
    request(
        station.db,
        station.name,
        station.origin,
        Raise(spending.today(), more),
        f"Raise the supervisor's cap to {dollars(more)} for today?",
        f"{over} Otherwise it goes on tomorrow. The setting is `supervisor.daily_usd`.",
        until=midnight(days_ahead=1),
    )
