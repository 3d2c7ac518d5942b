"""Fork and delete saved sessions."""

from contextlib import closing

from neo_tui.agent.messages import ToolResult
from neo_tui.config.errors import UsageError
from neo_tui.config.paths import Place
from neo_tui.session.catalog import Summary, title_from
from neo_tui.session.entries import (
    Edited,
    Entry,
    Forgot,
    Receipt,
    Report,
    Steps,
    Told,
    decode_entry,
    kind_of,
)
from neo_tui.session.expiry import prune_checkpoints
from neo_tui.session.log import END, Log, claim, read_entries
from neo_tui.session.search import index
from neo_tui.store.database import Database, scrub, transaction

_AMID_CALLS = (ToolResult, Steps, Report, Edited, Forgot, Told, Receipt)


def fork_session(db: Database, place: Place, source: Summary, stop: int = END) -> str:
    """A new session with the entries before `stop`, and the results of the last of their calls."""
    entries: list[Entry] = []
    for each in read_entries(db, source.id):
        if each.position >= stop and not isinstance(each.entry, _AMID_CALLS):
            break
        entries.append(each.entry)
    if not entries:
        raise UsageError(f"Session {source.id} has been deleted.")
    with closing(Log(db, place, source.model)) as log:
        log.title = title_from(f"Fork of {source.title.removeprefix('Fork of ')}")
        log.append(entries)
    return log.id


def delete_session(db: Database, id: str) -> None:
    """Leave none of its words in the file, its index, its write-ahead log or the checkpoints."""
    with closing(claim(id)), transaction(db):
        rows = db.execute(
            "SELECT entries.id, repository_id, entries.kind, body FROM entries"
            " JOIN sessions ON sessions.id = session_id WHERE session_id = ?",
            (id,),
        ).fetchall()
        for entry_id, repository, _, body in rows:
            index(db, entry_id, repository, decode_entry(body), remove=True)
        db.execute("DELETE FROM typed WHERE session_id = ?", (id,))
        db.execute(
            "DELETE FROM journal WHERE session_id = ? AND (type GLOB 'tool*' OR type GLOB 'turn*')",
            (id,),
        )
        db.execute("DELETE FROM sessions WHERE id = ?", (id,))
    scrub(db, "words")
    for repository in {row["repository_id"] for row in rows if row["kind"] == kind_of(Edited)}:
        prune_checkpoints(db, repository)
