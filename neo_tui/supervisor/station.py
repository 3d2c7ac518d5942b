"""What a daemon's duties share, and what keeps each of them going."""

import asyncio
import sqlite3
import time
from collections.abc import Awaitable, Callable
from contextlib import closing, nullcontext, suppress
from typing import TYPE_CHECKING, NamedTuple, NoReturn

from msgspec.structs import replace

from neo_tui.config.errors import NeoError
from neo_tui.config.layers import user_settings
from neo_tui.config.paths import Place
from neo_tui.config.settings import Settings
from neo_tui.journal import entries as journal
from neo_tui.journal.decisions import list_decisions
from neo_tui.journal.entries import Origin
from neo_tui.journal.ledger import Ledger
from neo_tui.runs.order import Order
from neo_tui.runs.records import Run
from neo_tui.safety.masking import Masker
from neo_tui.store.database import Database, describe, transaction
from neo_tui.store.locks import Held, Lock
from neo_tui.store.repositories import repository_id, storable
from neo_tui.store.threads import off_loop
from neo_tui.supervisor.allowance import Allowance, allowance_of
from neo_tui.supervisor.names import agent_of
from neo_tui.supervisor.notices import NOTICE, headline_of, notify
from neo_tui.supervisor.pulse import Pulse
from neo_tui.supervisor.records import Supervisor, find_supervisor
from neo_tui.supervisor.starting import start, start_once

if TYPE_CHECKING:
    from neo_tui.runs.dispatch import Dispatched

# Seconds. A timer sees neither a suspend nor a clock that is set, and a death writes no entry.
LONGEST_SLEEP = 20.0
FIRST_DELAY = 1.0  # seconds before a failed duty starts again, doubled each time
LONGEST_DELAY = 600.0
TAKEOVER_SECONDS = 2.0


class Station:
    """The duties share one thread and one connection, so none may await inside a transaction."""

    def __init__(self, db: Database, name: str, place: Place, model: str | None = None) -> None:
        self.db, self.name, self.place, self.model = db, name, place, model
        self.pulse = Pulse(db)
        self.masker = Masker(place)
        self.origin = Origin(repository_id(db, place), agent=agent_of(name))

    def note(self, type: str, text: str, **data: object) -> None:
        """Write in the journal, as this supervisor."""
        journal.note(self.db, self.origin, type, storable(text), **data)

    def warn(self, type: str, text: str, context: str = "") -> None:
        """Also in the inbox, since nobody may be watching, unless it is there already."""
        self.note(type, f"{text} {context}".strip())
        text, context = storable(text), storable(context)
        waiting = list_decisions(self.db, type=NOTICE, pending=True)
        if headline_of(self.db, self.origin, text) not in (each.question for each in waiting):
            notify(self.db, self.origin, text, context)

    def record(self) -> Supervisor:
        return find_supervisor(self.db, self.name)

    def allowance(self) -> Allowance:
        return allowance_of(self.db, self.record())

    def can_spare(self) -> bool:
        """For what nobody asked for: more than half is left of its own cap, and of the day's."""
        own = self.allowance()
        with transaction(self.db):
            day = Ledger(self.db, user_settings().budget).standing()
        return (
            own.left_usd > own.cap_usd / 2
            and day.spent.usd < day.cap_usd / 2
            and day.spent.unpriced <= day.cap_unpriced / 2
        )

    def fitted(self, order: Order, settings: Settings) -> Order:
        """With a smaller budget if the cap leaves less than usual, and the price is known."""
        from neo_tui.agent.messages import Usage
        from neo_tui.providers.connections import Connections

        if (room := self.allowance().for_runs_usd) >= settings.budget.run_usd:
            return order
        model = Connections(settings).model(self.model or settings.model)
        is_priced = model.listing.cost(Usage(output=1)) is not None
        return replace(order, budget_usd=round(room, 2)) if is_priced else order

    async def dispatch(self, place: Place, order: Order) -> "Dispatched":
        """Start a run that reports to this supervisor."""
        return await off_loop(lambda db: start(db, self.origin, place, self._own(order)))

    async def dispatch_once(self, place: Place, order: Order, occasion: str) -> Run:
        order = self._own(order)
        return await off_loop(lambda db: start_once(db, self.origin, place, order, occasion))

    def _own(self, order: Order) -> Order:
        return replace(order, model=order.model or self.model)


class Duty(NamedTuple):
    name: str
    serve: Callable[[Station], Awaitable[object]]  # runs until it is cancelled
    sole: bool = False  # of all the supervisors that run, only one at a time serves it


def reason_of(error: BaseException) -> str:
    if isinstance(error, sqlite3.Error):
        return describe(error)
    return str(error) if isinstance(error, NeoError) else f"A fault in neo: {error!r}"


async def keep(duty: Duty, station: Station) -> NoReturn:
    """A duty that fails is journalled and started again, and stops no other."""
    delay = FIRST_DELAY
    while True:
        began = time.monotonic()
        try:
            with closing(await _turn_at(duty)) if duty.sole else nullcontext():
                await duty.serve(station)
        except Exception as error:
            station.note("supervisor.fault", f"{duty.name}: {reason_of(error)}", duty=duty.name)
        delay = FIRST_DELAY if time.monotonic() - began > LONGEST_DELAY else delay
        await asyncio.sleep(delay)
        delay = min(delay * 2, LONGEST_DELAY)


async def _turn_at(duty: Duty) -> Lock:
    while True:
        with suppress(Held):
            return Lock(f"duty-{duty.name}", "")
        await asyncio.sleep(TAKEOVER_SECONDS)
