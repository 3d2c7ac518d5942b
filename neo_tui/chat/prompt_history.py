"""What was typed in this repository, for the Up key."""

import sqlite3
from contextlib import suppress

from neo_tui.config.paths import Place
from neo_tui.store.database import Database
from neo_tui.store.repositories import in_repository, repository_id

RECALLED = 500


def remember(db: Database, place: Place, session_id: str, text: str) -> None:
    """Nothing that holds a secret: masked, a `!command` could be run again with its mask."""
    from neo_tui.safety.masking import Masker  # It is not needed for the first paint.

    if Masker(place).mask(text) != text:
        return
    # The session reports a full disk, or a folder that has gone; once is enough.
    with suppress(sqlite3.OperationalError, OSError):
        row = (repository_id(db, place), session_id, text)
        db.execute("INSERT INTO typed (repository_id, session_id, text) VALUES (?, ?, ?)", row)


def recall(db: Database, place: Place) -> list[str]:
    """Oldest first, each text once."""
    rows = db.execute(
        f"SELECT text FROM typed WHERE {in_repository(db, place)} ORDER BY id DESC LIMIT ?",
        (RECALLED,),
    )
    return list(dict.fromkeys(row["text"] for row in rows))[::-1]
