"""What a daemon's duties share, and what keeps each of them going."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import closing, nullcontext, suppress
from typing import NamedTuple, NoReturn

from neo_tui.config.errors import NeoError
from neo_tui.config.paths import Place
from neo_tui.journal import entries as journal
from neo_tui.journal.entries import Origin
from neo_tui.safety.masking import Masker
from neo_tui.store.database import Database
from neo_tui.store.locks import Held, Lock
from neo_tui.store.repositories import repository_id, storable
from neo_tui.supervisor.names import agent_of
from neo_tui.supervisor.pulse import Pulse

FIRST_DELAY = 1.0  # seconds before a failed duty starts again, doubled each time
LONGEST_DELAY = 600.0
TAKEOVER_SECONDS = 2.0


class Station:
    """The duties share one thread and one connection, so none may await inside a transaction."""

    def __init__(self, db: Database, name: str, place: Place) -> None:
        self.db, self.name, self.place = db, name, place
        self.pulse = Pulse(db)
        self.masker = Masker(place)
        self.origin = Origin(repository_id(db, place), agent=agent_of(name))

    def note(self, type: str, text: str, **data: object) -> None:
        """Write in the journal, as this supervisor."""
        journal.note(self.db, self.origin, type, self.masker.mask(storable(text)), **data)


class Duty(NamedTuple):
    name: str
    serve: Callable[[Station], Awaitable[object]]  # runs until it is cancelled
    sole: bool = False  # of all the supervisors that run, only one at a time serves it


def reason_of(error: Exception) -> str:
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
