"""Take each webhook through the journal, in order. Whoever writes an entry never waits for this."""

import asyncio
import time
from typing import NoReturn

from neo_tui.config.errors import NeoError
from neo_tui.journal import entries as journal
from neo_tui.journal.entries import Origin
from neo_tui.store.database import Database, transaction
from neo_tui.supervisor.station import Station
from neo_tui.supervisor.webhooks.payload import payload_of, trial_payload
from neo_tui.supervisor.webhooks.records import Webhook, list_webhooks, next_entry, update

FIRST_DELAY, LONGEST_DELAY = 2.0, 3_600.0  # seconds between tries
GIVE_UP_AFTER = 3 * 86_400  # seconds since the entry was written


async def serve(station: Station) -> NoReturn:
    """Each webhook has a task of its own, so that a slow one holds up no other."""
    followed: set[str] = set()
    async with asyncio.TaskGroup() as group:
        while True:
            seen = station.pulse.newest
            for id in {each.id for each in list_webhooks(station.db)} - followed:
                followed.add(id)
                group.create_task(_follow(station, id))
            await station.pulse.past(seen)


async def try_out(db: Database, webhook: Webhook) -> str | None:
    """Why a test did not arrive. If it did, what was put off is due at once."""
    from neo_tui.supervisor.webhooks.post import post

    try:
        await post(webhook.target(), trial_payload(webhook))
    except NeoError as error:
        return str(error)
    update(db, webhook.id, retry_at=0)
    journal.write(db, Origin(), "webhook.tested", f"{webhook.host} answers.")
    return None


async def _follow(station: Station, id: str) -> None:
    """Until it is removed."""
    while webhook := _current(station.db, id):
        seen = station.pulse.newest
        if (wait := webhook.retry_at - time.time()) > 0:
            await station.pulse.past(seen, within=wait)
        elif entry := next_entry(station.db, webhook):
            await _try(station, webhook, entry)
        else:
            update(station.db, id, cursor=max(seen, webhook.cursor))
            await station.pulse.past(seen)


def _current(db: Database, id: str) -> Webhook | None:
    return next((each for each in list_webhooks(db) if each.id == id), None)


async def _try(station: Station, webhook: Webhook, entry: int) -> None:
    from neo_tui.supervisor.webhooks.post import Undelivered, post

    db = station.db
    try:
        target = webhook.target()
    except NeoError as error:
        return _put_off(station, webhook, str(error))
    if (payload := payload_of(db, webhook, target, entry)) is None:
        return None
    try:
        await post(target, payload)
    except Undelivered as error:
        if not error.final and time.time() - payload.at < GIVE_UP_AFTER:
            return _put_off(station, webhook, str(error), error.retry_after)
        with transaction(db):
            update(db, webhook.id, cursor=entry, error=str(error))
            station.note("webhook.dropped", f"Gave up on entry {entry} for {webhook.host}. {error}")
    else:
        count = webhook.delivered + 1
        update(db, webhook.id, cursor=entry, delivered=count, failures=0, error=None)


def _put_off(station: Station, webhook: Webhook, error: str, at_least: float = 0) -> None:
    delay = min(max(FIRST_DELAY * 2 ** min(webhook.failures, 20), at_least), LONGEST_DELAY)
    failures, retry_at = webhook.failures + 1, time.time() + delay
    update(station.db, webhook.id, failures=failures, retry_at=retry_at, error=error)
    if failures == 1:
        station.note("webhook.failing", f"{webhook.host} will be tried again. {error}")
