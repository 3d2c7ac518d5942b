"""Deliver journal entries to each webhook, in order. Writers of entries never wait for this."""

import asyncio
import time
from typing import NoReturn

from neo_tui.config.errors import NeoError
from neo_tui.journal import entries as journal
from neo_tui.journal.entries import JournalEntry, Origin
from neo_tui.store.database import Database, transaction
from neo_tui.store.repositories import repository_path
from neo_tui.supervisor.context import DaemonContext
from neo_tui.supervisor.webhooks.store import Webhook, list_webhooks, update_webhook

FIRST_DELAY, MAX_DELAY = 2.0, 3_600.0  # seconds between tries
GIVE_UP_AFTER = 3 * 86_400  # seconds since the entry was written


async def serve(context: DaemonContext) -> NoReturn:
    """Run one task for each webhook, so that a slow one delays no other."""
    followed: set[str] = set()
    async with asyncio.TaskGroup() as group:
        while True:
            seen = context.journal_watcher.newest
            for id in {each.id for each in list_webhooks(context.db)} - followed:
                followed.add(id)
                group.create_task(_deliver_entries(context, id))
            await context.journal_watcher.wait_past(seen)


async def send_test_event(db: Database, webhook: Webhook) -> str | None:
    """Send a test event, and return the error, if any. Success makes delayed entries due now."""
    from neo_tui.supervisor.webhooks.post import build_test_payload, post

    try:
        await post(webhook.target(), build_test_payload(webhook))
    except NeoError as error:
        return str(error)
    update_webhook(db, webhook.id, retry_at=0)
    journal.write(db, Origin(), "webhook.tested", f"{webhook.host} answers.")
    return None


async def _deliver_entries(context: DaemonContext, id: str) -> None:
    """Deliver entries to one webhook until it is removed."""
    while webhook := _reload_webhook(context.db, id):
        seen = context.journal_watcher.newest
        if (wait := webhook.retry_at - time.time()) > 0:
            await context.journal_watcher.wait_past(seen, within=wait)
        elif event := journal.next_event(context.db, webhook.cursor, webhook.types):
            await _deliver_entry(context, webhook, *event)
        else:
            update_webhook(context.db, id, cursor=max(seen, webhook.cursor))
            await context.journal_watcher.wait_past(seen)


def _reload_webhook(db: Database, id: str) -> Webhook | None:
    return next((each for each in list_webhooks(db) if each.id == id), None)


async def _deliver_entry(
    context: DaemonContext, webhook: Webhook, entry: JournalEntry, repository: int | None
) -> None:
    from neo_tui.supervisor.webhooks.post import DeliveryError, build_payload, post

    db = context.db
    try:
        target = webhook.target()
    except NeoError as error:
        return _back_off(context, webhook, str(error))
    payload = build_payload(db, webhook, target, entry, repository_path(db, repository))
    try:
        await post(target, payload)
    except DeliveryError as error:
        if not error.final and time.time() - payload.at < GIVE_UP_AFTER:
            return _back_off(context, webhook, str(error), error.retry_after)
        with transaction(db):
            update_webhook(db, webhook.id, cursor=entry.id, error=str(error))
            context.note(
                "webhook.dropped", f"Gave up on entry {entry.id} for {webhook.host}. {error}"
            )
    else:
        count = webhook.delivered + 1
        update_webhook(db, webhook.id, cursor=entry.id, delivered=count, failures=0, error=None)


def _back_off(context: DaemonContext, webhook: Webhook, error: str, at_least: float = 0) -> None:
    delay = min(max(FIRST_DELAY * 2 ** min(webhook.failures, 20), at_least), MAX_DELAY)
    failures, retry_at = webhook.failures + 1, time.time() + delay
    update_webhook(context.db, webhook.id, failures=failures, retry_at=retry_at, error=error)
    if failures == 1:
        context.note("webhook.failing", f"{webhook.host} will be tried again. {error}")
