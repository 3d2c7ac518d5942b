"""Find a row by any unique prefix of its id."""

import sqlite3

from neo_tui.config.errors import UsageError
from neo_tui.store.database import Database


def by_prefix(db: Database, query: str, prefix: str, noun: str, lister: str) -> sqlite3.Row:
    """`query` ends in a WHERE clause. `lister` is the command that lists such rows."""
    start = prefix.strip().lower()
    matching = f"{query} AND id >= :start AND id < :start || 'z' LIMIT 5"
    valid = start.isascii() and start.isalnum()
    found: list[sqlite3.Row] = db.execute(matching, {"start": start}).fetchall() if valid else []
    if not found:
        raise UsageError(f"No {noun}'s id starts with {prefix!r}. `{lister}` lists them.")
    if len(found) > 1:
        ids = ", ".join(row["id"] for row in found)
        raise UsageError(f"{prefix!r} starts several ids, such as {ids}. Give more of it.")
    return found[0]
