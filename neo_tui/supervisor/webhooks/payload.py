"""Build a webhook's payload from one journal entry, without secrets or a run's output."""

import json
import time
from pathlib import Path
from typing import NamedTuple

from neo_tui.config.format import iso_time
from neo_tui.masking.masker import masker_at
from neo_tui.store.database import Database
from neo_tui.supervisor.webhooks.store import Webhook, WebhookTarget

# The rest of an entry's data may be a command's output, or a long message.
_SENT_FIELDS = ("decision", "answer", "watch", "url", "source", "usd", "model")
_SELECT_ENTRY = """SELECT at, type, text, data, journal.agent, run_id, path, title, branch
    FROM journal LEFT JOIN repositories ON repositories.id = journal.repository_id
    LEFT JOIN runs ON runs.id = run_id WHERE journal.id = ?"""


class WebhookPayload(NamedTuple):
    id: str  # the same at each try
    type: str
    at: float
    body: bytes


def build_payload(
    db: Database, webhook: Webhook, target: WebhookTarget, entry: int
) -> WebhookPayload | None:
    """Return an entry's payload, or None if the entry has just been erased with its run."""
    if (row := db.execute(_SELECT_ENTRY, (entry,)).fetchone()) is None:
        return None
    masker = masker_at(row["path"])
    for secret in target.secret, target.url:
        masker.learn(secret, "WEBHOOK")

    run = {"id": row["run_id"], **{name: row[name] for name in ("agent", "title", "branch")}}
    data = {name: value for name, value in json.loads(row["data"]).items() if name in _SENT_FIELDS}
    return _encode_payload(
        f"{webhook.id}-{entry}",
        row["type"],
        row["at"],
        masker.mask(row["text"]),
        repository=row["path"] and Path(row["path"]).name,
        run=row["run_id"] and masker.mask_all(run),
        data=masker.mask_all(data),
    )


def build_test_payload(webhook: Webhook) -> WebhookPayload:
    now = time.time()
    id, text = f"{webhook.id}-test-{now:.3f}", "A test from neo."
    return _encode_payload(id, "webhook.test", now, text, repository=None, run=None, data={})


def _encode_payload(id: str, type: str, at: float, text: str, **more: object) -> WebhookPayload:
    body = {"id": id, "type": type, "at": iso_time(at), "text": text, **more}
    return WebhookPayload(id, type, at, json.dumps(body).encode())
