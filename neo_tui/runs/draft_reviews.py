"""Store and edit the draft review of a pull request, and submit it to GitHub."""

import re
import sqlite3
from contextlib import closing
from pathlib import Path

from msgspec import Struct
from msgspec.structs import astuple, replace

from neo_tui.config.errors import NeoError, UsageError
from neo_tui.config.format import escape_markdown, pluralize
from neo_tui.config.paths import Project
from neo_tui.journal import entries as journal
from neo_tui.journal.entries import Origin, mask_for_origin
from neo_tui.repo.github.comments import (
    GitHubVerdict,
    LineComment,
    find_review,
    post_review,
    read_commentable_lines,
)
from neo_tui.repo.github.pulls import MAX_BODY, HeadMoved, PullRequest, read_pull
from neo_tui.repo.github.repository import Repository
from neo_tui.runs.spec import read_spec
from neo_tui.runs.store import find_run
from neo_tui.store.database import Database, transaction
from neo_tui.store.locks import FileLock
from neo_tui.store.repositories import repository_condition, valid_utf8

ID_LENGTH = 8
VERDICTS: dict[GitHubVerdict, str] = {
    "COMMENT": "Comment",
    "APPROVE": "Approve",
    "REQUEST_CHANGES": "Request changes",
}


class DraftReview(Struct, frozen=True):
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
        size = pluralize(len(self.comments), "comment")
        parts = [
            f"# Draft {self.id}: {escape_markdown(self.pull)} at {self.head[:12]}",
            f"{size}. {state}",
        ]
        parts.append(self.summary)
        for number, comment in self.comments.items():
            parts += [f"## {number}. {format_comment_location(comment)}", comment.body]
        return "\n\n".join(filter(None, parts))


def format_comment_location(comment: LineComment) -> str:
    removed = ", which was removed" if comment.side == "LEFT" else ""
    return f"{escape_markdown(' '.join(comment.path.split()))}:{comment.line}{removed}"


def save_draft(db: Database, draft: DraftReview) -> None:
    """Save a new draft. An existing one is kept, since the user may have edited it."""
    fields = (draft.id, *astuple(draft.repository), draft.number, draft.head, draft.merge_base)
    with transaction(db):
        query = "INSERT OR IGNORE INTO drafts VALUES (?, ?, ?, ?, ?, ?, ?, NULL)"
        if db.execute(query, (*fields, _mask_text(db, draft.id, draft.summary))).rowcount:
            for number, comment in draft.comments.items():
                _write_comment(db, draft.id, number, comment)


def list_drafts(db: Database, project: Project) -> list[DraftReview]:
    """List the project's draft reviews, newest first."""
    condition = repository_condition(db, project)
    query = f"SELECT drafts.* FROM drafts JOIN runs ON id = run_id WHERE {condition}"
    rows = db.execute(f"{query} ORDER BY runs.rowid DESC").fetchall()
    return [_draft_from_row(db, row) for row in rows]


def find_draft(db: Database, project: Project, name: str = "") -> DraftReview:
    """Find a draft by its run's id or any name of its pull request, or else the latest one."""
    # A short number names a pull request. As an id prefix, it could match the wrong review.
    name = f"#{name}" if name.isdecimal() and len(name) < ID_LENGTH else name
    name = re.sub(r"https?://(.*)/pull/(\d+).*", r"\1#\2", name)
    if name and "#" not in name:
        return read_draft(db, find_run(db, name).id)
    for draft in list_drafts(db, project):
        whole = f"/{draft.repository.host}/{draft.repository.name}#{draft.number}".lower()
        if name in ("", f"#{draft.number}") or whole.endswith(f"/{name.lower()}"):
            return draft
    of_name = f"of {name} " if name else ""
    raise UsageError(f"There is no review {of_name}here. /review-pr makes one.")


def read_draft(db: Database, id: str) -> DraftReview:
    if row := db.execute("SELECT * FROM drafts WHERE run_id = ?", (id,)).fetchone():
        return _draft_from_row(db, row)
    raise UsageError(f"Run {id} has no draft review. Only a completed review-pr leaves one.")


def find_draft_checkout(db: Database, id: str) -> Path:
    """Return the checkout that holds the draft's commits."""
    return read_spec(db, id).start.git.folder


def require_unsubmitted(draft: DraftReview) -> None:
    if draft.url:
        raise NeoError(f"This review was submitted, and can only be changed at {draft.url}")


def set_summary(db: Database, id: str, text: str) -> None:
    db.execute(
        "UPDATE drafts SET summary = ? WHERE run_id = ?",
        (_mask_text(db, id, _validate_text(db, id, text)), id),
    )


def add_comment(db: Database, id: str, comment: LineComment) -> int:
    comment = replace(comment, body=_validate_text(db, id, comment.body))
    with transaction(db):
        _write_comment(db, id, number := max(read_draft(db, id).comments, default=0) + 1, comment)
    return number


def set_comment(db: Database, id: str, number: int, text: str) -> None:
    """Replace a comment's text, or delete the comment if the text is empty."""
    text, comments = _validate_text(db, id, text), read_draft(db, id).comments
    if number not in comments:
        raise UsageError(f"There is no comment {number}. See `neo drafts show {id}`.")
    if text:
        _write_comment(db, id, number, replace(comments[number], body=text))
    else:
        db.execute("DELETE FROM draft_comments WHERE run_id = ? AND number = ?", (id, number))


def _validate_text(db: Database, id: str, text: str) -> str:
    require_unsubmitted(read_draft(db, id))
    if len(text) > MAX_BODY:
        raise UsageError(f"GitHub takes at most {MAX_BODY:,} characters in one comment.")
    return text.strip()


def _mask_text(db: Database, id: str, text: str) -> str:
    return mask_for_origin(db, Origin(run_id=id), valid_utf8(text))


def _write_comment(db: Database, id: str, number: int, comment: LineComment) -> None:
    body = _mask_text(db, id, comment.body)
    fields = (valid_utf8(comment.path), comment.line, body, comment.side)
    db.execute("REPLACE INTO draft_comments VALUES (?, ?, ?, ?, ?, ?)", (id, number, *fields))


def _draft_from_row(db: Database, row: sqlite3.Row) -> DraftReview:
    id, host, name, number, head, merge_base, summary, url = row
    query = "SELECT number, path, line, body, side FROM draft_comments WHERE run_id = ? ORDER BY 1"
    comments = {at: LineComment(*fields) for at, *fields in db.execute(query, (id,))}
    return DraftReview(id, Repository(host, name), number, head, merge_base, summary, comments, url)


def submit_draft(db: Database, id: str, verdict: GitHubVerdict, even_if_moved: bool = False) -> str:
    """Post a draft to GitHub, and say what was posted.

    After any failure the draft is unchanged, and a retry posts it only once.
    """
    with closing(FileLock(f"draft-{id}", "This review is being submitted already.")):
        require_unsubmitted(draft := read_draft(db, id))
        pull, mark = read_pull(draft.repository, draft.number), f"<!-- review {id} -->"
        if review := find_review(pull, mark):
            said = f"This review had reached GitHub already: {review.url}"
        else:
            _require_submittable(draft, pull, verdict, even_if_moved)
            anchored, loose = _split_inline_comments(draft, pull)
            parts = [
                draft.summary,
                *(f"### {format_comment_location(each)}\n\n{each.body}" for each in loose),
                mark,
            ]
            if len(body := "\n\n".join(filter(None, parts))) > MAX_BODY:
                raise UsageError(
                    "The summary, with the comments on lines outside the diff, is over GitHub's "
                    f"limit of {MAX_BODY:,} characters. Shorten or drop some."
                )
            review = post_review(replace(pull, head=draft.head), verdict, body, anchored)
            moved = f", and {len(loose)} outside the diff in the summary" if loose else ""
            said = f"Posted {pluralize(len(anchored), 'comment')} on lines{moved}: {review.url}"
        db.execute("UPDATE drafts SET url = ? WHERE run_id = ?", (review.url, id))
    journal.try_write(db, find_run(db, id).origin, "review.submitted", said)
    return said


def _require_submittable(
    draft: DraftReview, pull: PullRequest, verdict: GitHubVerdict, even_if_moved: bool
) -> None:
    if verdict != "APPROVE" and not (draft.summary or draft.comments):
        raise UsageError("The draft is empty. Write a summary or a comment, or approve.")
    if pull.head == draft.head:
        return
    moved = f"{pull} has moved from {draft.head[:7]} to {pull.head[:7]} since it was reviewed"
    if verdict == "APPROVE":  # It would count for commits that nobody has read.
        raise UsageError(f"{moved}, so this review cannot approve it. Review it again.")
    if not even_if_moved:
        raise HeadMoved(f"{moved}, so nothing was posted.")


def _split_inline_comments(
    draft: DraftReview, pull: PullRequest
) -> tuple[list[LineComment], list[LineComment]]:
    """Split the comments into those that GitHub will take on their lines, and the rest."""
    comments = draft.comments.values()
    lines = read_commentable_lines(pull, draft.merge_base, draft.head) if comments else set()
    anchored = [each for each in comments if (each.path, each.side, each.line) in lines]
    return anchored, [each for each in comments if each not in anchored]
