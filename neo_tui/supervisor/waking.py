"""The duty that wakes the model: for a message, for news, or to finish a turn that broke off."""

import asyncio
import gc
import math
import time
from typing import NoReturn

from neo_tui.supervisor.allowance import midnight
from neo_tui.supervisor.mail import INTERRUPT, MESSAGE, NEWS, letters
from neo_tui.supervisor.pulse import newest_entry
from neo_tui.supervisor.records import update
from neo_tui.supervisor.station import LONGEST_SLEEP, Station, reason_of

RETRY_DELAYS = (60, 600, 3_600)  # seconds, after each failed turn in a row. Then it awaits news.


async def serve(station: Station) -> NoReturn:
    retry_at = 0 if station.record().owes_turn else math.inf
    failures = tried = 0
    while True:
        seen = station.pulse.newest
        unheard = letters(station.db, station.name, (MESSAGE, NEWS), station.record().heard)
        woken = any(each.id > tried and each.data.get("wakes", True) for each in unheard)
        if not (woken or retry_at <= time.time()):
            await station.pulse.past(seen, LONGEST_SLEEP)
            continue
        tried, retry_at = unheard[-1].id if unheard else tried, math.inf
        trouble, is_capped = await _attempt(station)
        gc.collect()  # A sleeping daemon allocates too little to set this off by itself.
        update(station.db, station.name, trouble=trouble)
        if is_capped:
            retry_at = midnight(days_ahead=1)
        elif trouble and failures < len(RETRY_DELAYS):
            retry_at = time.time() + RETRY_DELAYS[failures]
        if trouble:
            report = station.note if failures or is_capped else station.warn
            report("supervisor.failed", f"The supervisor's turn failed. {trouble}")
        failures = failures + 1 if trouble else 0


async def _attempt(station: Station) -> tuple[str, bool]:
    """One turn, unless the person interrupts it. Why it failed, if it did, and if for a cap."""
    from neo_tui.supervisor.conversation import Capped, take_turn  # Not until there is work.

    update(station.db, station.name, thinking_since=time.time())
    turn = asyncio.create_task(take_turn(station))
    watching = asyncio.create_task(_interruption(station, newest_entry(station.db)))
    try:
        await asyncio.wait([turn, watching], return_when=asyncio.FIRST_COMPLETED)
    finally:
        turn.cancel()
        watching.cancel()
        await asyncio.wait([turn, watching])
        update(station.db, station.name, thinking_since=None)
    if turn.cancelled():
        update(station.db, station.name, owes_turn=False)
    elif error := turn.exception():
        return reason_of(error), isinstance(error, Capped)
    return "", False


async def _interruption(station: Station, after: int) -> None:
    while not letters(station.db, station.name, (INTERRUPT,), after):
        await station.pulse.past(station.pulse.newest)
