"""Save and load the prompts typed in a repository, which the Up key recalls."""

import sqlite3
from contextlib import suppress

from neo_tui.config.paths import Project
from neo_tui.store.database import Database
from neo_tui.store.repositories import repository_condition, repository_id

MAX_HISTORY = 500


def save_prompt(db: Database, project: Project, session_id: str, text: str) -> None:
    """Save a prompt, unless it holds a secret.

    It is not saved masked either, since a `!command` could then be run again with the mask in it.
    """
    from neo_tui.masking.masker import Masker  # It is not needed for the first paint.

    if Masker(project).mask(text) != text:
        return
    # The session reports a full disk, or a folder that has gone; once is enough.
    with suppress(sqlite3.OperationalError, OSError):
        row = (repository_id(db, project), session_id, text)
        db.execute("INSERT INTO typed (repository_id, session_id, text) VALUES (?, ?, ?)", row)


def load_prompts(db: Database, project: Project) -> list[str]:
    """Return the repository's recent prompts, oldest first and without duplicates."""
    condition = repository_condition(db, project)
    rows = db.execute(
        f"SELECT text FROM typed WHERE {condition} ORDER BY id DESC LIMIT ?", (MAX_HISTORY,)
    )
    return list(dict.fromkeys(row["text"] for row in rows))[::-1]
