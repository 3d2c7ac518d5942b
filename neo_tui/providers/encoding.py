"""Write a request as JSON, without going over the messages that the one before it held."""

from typing import Any

from msgspec import Raw
from msgspec.json import encode

from neo_tui.agent.protocols import Memo


def encoded(body: dict[str, Any], memo: Memo) -> bytes:
    field = "messages" if "messages" in body else "input"
    messages = body[field]
    known, written = memo.get(encoded, ([], []))
    if messages[: len(known)] != known:  # Quick: an object that comes again is not looked into.
        known, written = [], []
    written += [Raw(encode(message)) for message in messages[len(known) : -1]]
    memo[encoded] = messages[: len(written)], written
    return encode({**body, field: written + messages[len(written) :]})
