"""Draft reviews as the database has them. Each has the id of the run that wrote it."""

import re
import sqlite3
from pathlib import Path

from msgspec import Struct
from msgspec.structs import astuple, replace

from neo_tui.config.errors import NeoError, UsageError
from neo_tui.config.paths import Place
from neo_tui.config.wording import counted, literal
from neo_tui.journal.entries import Origin, masked
from neo_tui.repo.github.comments import LineComment
from neo_tui.repo.github.pulls import MAX_BODY
from neo_tui.repo.github.repository import Repository
from neo_tui.runs.brief import read_brief
from neo_tui.runs.records import find_run
from neo_tui.store.database import Database, transaction
from neo_tui.store.repositories import in_repository, storable

ID_LENGTH = 8


class Draft(Struct, frozen=True):
    id: str
    repository: Repository
    number: int
    head: str
    merge_base: str
    summary: str
    comments: dict[int, LineComment]  # by a number that stays when others are dropped
    url: str | None = None  # of the review, once it is submitted

    @property
    def pull(self) -> str:
        return f"{self.repository}#{self.number}"

    def markdown(self) -> str:
        state = f"Submitted: {self.url}" if self.url else "Nothing has been posted."
        size = counted(len(self.comments), "comment")
        parts = [f"# Draft {self.id}: {literal(self.pull)} at {self.head[:12]}", f"{size}. {state}"]
        parts.append(self.summary)
        for number, comment in self.comments.items():
            parts += [f"## {number}. {where(comment)}", comment.body]
        return "\n\n".join(filter(None, parts))


def where(comment: LineComment) -> str:
    removed = ", which was removed" * (comment.side == "LEFT")
    return f"{literal(' '.join(comment.path.split()))}:{comment.line}{removed}"


def save_draft(db: Database, draft: Draft) -> None:
    """One that is there already may have been edited, and stays."""
    fields = (draft.id, *astuple(draft.repository), draft.number, draft.head, draft.merge_base)
    with transaction(db):
        query = "INSERT OR IGNORE INTO drafts VALUES (?, ?, ?, ?, ?, ?, ?, NULL)"
        if db.execute(query, (*fields, _stored(db, draft.id, draft.summary))).rowcount:
            for number, comment in draft.comments.items():
                _write(db, draft.id, number, comment)


def list_drafts(db: Database, place: Place) -> list[Draft]:
    """Newest first."""
    query = f"SELECT drafts.* FROM drafts JOIN runs ON id = run_id WHERE {in_repository(db, place)}"
    return [_draft(db, row) for row in db.execute(f"{query} ORDER BY runs.rowid DESC").fetchall()]


def find_draft(db: Database, place: Place, name: str = "") -> Draft:
    """By its run's id, or any name of its pull request. With no name, the latest."""
    # As the start of an id, 12 could be another pull request's review.
    name = f"#{name}" if name.isdecimal() and len(name) < ID_LENGTH else name
    name = re.sub(r"https?://(.*)/pull/(\d+).*", r"\1#\2", name)
    if name and "#" not in name:
        return read_draft(db, find_run(db, name).id)
    for draft in list_drafts(db, place):
        whole = f"/{draft.repository.host}/{draft.repository.name}#{draft.number}".lower()
        if name in ("", f"#{draft.number}") or whole.endswith(f"/{name.lower()}"):
            return draft
    raise UsageError(f"There is no review {f'of {name} ' * bool(name)}here. /review-pr makes one.")


def read_draft(db: Database, id: str) -> Draft:
    if row := db.execute("SELECT * FROM drafts WHERE run_id = ?", (id,)).fetchone():
        return _draft(db, row)
    raise UsageError(f"Run {id} has no draft review. Only a completed review-pr leaves one.")


def root_of(db: Database, id: str) -> Path:
    """The checkout that holds its commits."""
    return read_brief(db, id).start.git.folder


def require_unsent(draft: Draft) -> None:
    if draft.url:
        raise NeoError(f"This review was submitted, and can only be changed at {draft.url}")


def set_summary(db: Database, id: str, text: str) -> None:
    db.execute(
        "UPDATE drafts SET summary = ? WHERE run_id = ?", (_stored(db, id, _fit(db, id, text)), id)
    )


def add_comment(db: Database, id: str, comment: LineComment) -> int:
    comment = replace(comment, body=_fit(db, id, comment.body))
    with transaction(db):
        _write(db, id, number := max(read_draft(db, id).comments, default=0) + 1, comment)
    return number


def set_comment(db: Database, id: str, number: int, text: str) -> None:
    """With no text, it is dropped."""
    text, comments = _fit(db, id, text), read_draft(db, id).comments
    if number not in comments:
        raise UsageError(f"There is no comment {number}. See `neo drafts show {id}`.")
    if text:
        _write(db, id, number, replace(comments[number], body=text))
    else:
        db.execute("DELETE FROM draft_comments WHERE run_id = ? AND number = ?", (id, number))


def mark_submitted(db: Database, id: str, url: str) -> None:
    db.execute("UPDATE drafts SET url = ? WHERE run_id = ?", (url, id))


def _fit(db: Database, id: str, text: str) -> str:
    require_unsent(read_draft(db, id))
    if len(text) > MAX_BODY:
        raise UsageError(f"GitHub takes at most {MAX_BODY:,} characters in one comment.")
    return text.strip()


def _stored(db: Database, id: str, text: str) -> str:
    return masked(db, Origin(run_id=id), storable(text))


def _write(db: Database, id: str, number: int, comment: LineComment) -> None:
    fields = (storable(comment.path), comment.line, _stored(db, id, comment.body), comment.side)
    db.execute("REPLACE INTO draft_comments VALUES (?, ?, ?, ?, ?, ?)", (id, number, *fields))


def _draft(db: Database, row: sqlite3.Row) -> Draft:
    id, host, name, number, head, merge_base, summary, url = row
    query = "SELECT number, path, line, body, side FROM draft_comments WHERE run_id = ? ORDER BY 1"
    comments = {at: LineComment(*fields) for at, *fields in db.execute(query, (id,))}
    return Draft(id, Repository(host, name), number, head, merge_base, summary, comments, url)
