"""Store webhooks. A URL is often a secret too, so it is in a private file with the signing key."""

import json
import os
import re
import sqlite3
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

import msgspec

from neo_tui.config.errors import NeoError, UsageError
from neo_tui.config.paths import abbreviate, config_dir, write_private
from neo_tui.journal import entries as journal
from neo_tui.journal.entries import Origin, mask_for_origin
from neo_tui.store.database import Database, find_by_id_prefix, transaction

ALL_EVENTS = "all"
DEFAULT_EVENTS = (
    "run.completed",
    "run.failed",
    "run.interrupted",
    "decision.raised",
    "budget.alert",
)
MAX_WEBHOOKS = 20
MAX_CHARACTERS = 2_000  # of an address, and of a secret
MIN_SECRET_LENGTH = 16


class WebhookTarget(msgspec.Struct, frozen=True):
    url: str
    secret: str


class Webhook(NamedTuple):
    id: str
    host: str
    events: tuple[str, ...]  # types of entry, each with its subtypes
    cursor: int  # the entries up to this one are dealt with
    delivered: int
    failures: int  # in a row
    retry_at: float
    error: str | None

    @property
    def types(self) -> tuple[str, ...]:
        """Its events as the journal takes them, where none means all."""
        return () if ALL_EVENTS in self.events else self.events

    @property
    def file(self) -> Path:
        return _target_file(self.id)

    def target(self) -> WebhookTarget:
        try:
            return msgspec.json.decode(self.file.read_text("utf-8-sig"), type=WebhookTarget)
        except (OSError, ValueError, msgspec.DecodeError):
            where = abbreviate(self.file)
            raise NeoError(f"Cannot read {where}. Remove the webhook, and add it again.") from None


_SELECT = f"SELECT {', '.join(Webhook._fields)} FROM webhooks"


def add_webhook(db: Database, target: WebhookTarget, events: Sequence[str] = ()) -> Webhook:
    """Add a webhook, which receives only the entries written from now on."""
    host, id = _parse_host(target.url), os.urandom(4).hex()
    if not (MIN_SECRET_LENGTH <= len(target.secret) <= MAX_CHARACTERS and target.secret.isascii()):
        raise UsageError(f"A secret is {MIN_SECRET_LENGTH} to {MAX_CHARACTERS:,} ASCII characters.")
    for event in events:
        _check_event(event)
    with transaction(db):
        if len(list_webhooks(db)) >= MAX_WEBHOOKS:
            raise UsageError(f"There are {MAX_WEBHOOKS} webhooks, the limit. Remove one first.")
        added = journal.write(db, Origin(), "webhook.added", f"{id} to {host}")
        db.execute(
            "INSERT INTO webhooks (id, host, events, cursor) VALUES (?, ?, ?, ?)",
            (id, host, json.dumps(events or DEFAULT_EVENTS), added),
        )
        write_private(_target_file(id), msgspec.json.encode(target))
    return find_webhook(db, id)


def remove_webhook(db: Database, webhook: Webhook) -> None:
    db.execute("DELETE FROM webhooks WHERE id = ?", (webhook.id,))
    webhook.file.unlink(missing_ok=True)


def list_webhooks(db: Database) -> list[Webhook]:
    return [_webhook_from_row(row) for row in db.execute(f"{_SELECT} ORDER BY rowid")]


def find_webhook(db: Database, prefix: str) -> Webhook:
    return _webhook_from_row(
        find_by_id_prefix(db, f"{_SELECT} WHERE 1", prefix, "webhook", "neo webhooks")
    )


def update_webhook(db: Database, id: str, **columns: object) -> None:
    columns = mask_for_origin(db, Origin(), columns)
    settings = ", ".join(f"{name} = :{name}" for name in columns)
    db.execute(f"UPDATE webhooks SET {settings} WHERE id = :id", columns | {"id": id})


def count_backlog(db: Database, webhook: Webhook) -> int:
    return journal.count_events(db, webhook.cursor, webhook.types)


def _webhook_from_row(row: sqlite3.Row) -> Webhook:
    return Webhook._make(row)._replace(events=tuple(json.loads(row["events"])))


def _target_file(id: str) -> Path:
    return config_dir() / "webhooks" / f"{id}.json"


def _check_event(event: str) -> None:
    """Refuse a malformed type, or a near miss of a default one. Users may define other types."""
    from difflib import get_close_matches

    if not re.fullmatch(r"[a-z][a-z0-9_.-]{0,79}(?<!\.)", event):
        raise UsageError(f"{event[:80]!r} is not a type of entry. `neo logs` shows the types.")
    if event not in DEFAULT_EVENTS and (near := get_close_matches(event, DEFAULT_EVENTS, 1, 0.85)):
        raise UsageError(f"No entry has the type {event}. Did you mean {near[0]}?")


def _parse_host(url: str) -> str:
    """Return a URL's host. The error does not repeat the URL, which may be a secret."""
    try:
        parts = urlsplit(url)
        plain = len(url) <= MAX_CHARACTERS and url.isprintable() and " " not in url
        if plain and parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return parts.netloc.rpartition("@")[2]
    except ValueError:
        pass
    raise UsageError("That is not a webhook's address. Give one like https://example.com/hook.")
