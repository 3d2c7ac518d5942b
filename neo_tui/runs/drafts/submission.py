"""Post a draft as one review. Only a person's own command comes here."""

from contextlib import closing

from msgspec.structs import replace

from neo_tui.config.errors import UsageError
from neo_tui.config.wording import counted
from neo_tui.journal import entries as journal
from neo_tui.repo.github.comments import LineComment, Verdict, find_review, post_review
from neo_tui.repo.github.diff_lines import lines_in_diff
from neo_tui.repo.github.pulls import MAX_BODY, HeadMoved, PullRequest, read_pull
from neo_tui.runs.drafts.records import Draft, mark_submitted, read_draft, require_unsent, where
from neo_tui.runs.records import find_run
from neo_tui.store.database import Database
from neo_tui.store.locks import Lock

VERDICTS: dict[Verdict, str] = {
    "COMMENT": "Comment",
    "APPROVE": "Approve",
    "REQUEST_CHANGES": "Request changes",
}


def submit(db: Database, id: str, verdict: Verdict, even_if_moved: bool = False) -> str:
    """Say what was posted. After any failure the draft is as it was, and a retry posts it once."""
    with closing(Lock(f"draft-{id}", "This review is being submitted already.")):
        require_unsent(draft := read_draft(db, id))
        pull, mark = read_pull(draft.repository, draft.number), f"<!-- review {id} -->"
        if review := find_review(pull, mark):
            said = f"This review had reached GitHub already: {review.url}"
        else:
            _require_fit(draft, pull, verdict, even_if_moved)
            anchored, loose = _placed(draft, pull)
            parts = [draft.summary, *(f"### {where(each)}\n\n{each.body}" for each in loose), mark]
            if len(body := "\n\n".join(filter(None, parts))) > MAX_BODY:
                raise UsageError(
                    "The summary, with the comments on lines outside the diff, is over GitHub's "
                    f"limit of {MAX_BODY:,} characters. Shorten or drop some."
                )
            review = post_review(replace(pull, head=draft.head), verdict, body, anchored)
            moved = f", and {len(loose)} outside the diff in the summary" * bool(loose)
            said = f"Posted {counted(len(anchored), 'comment')} on lines{moved}: {review.url}"
        mark_submitted(db, id, review.url)
    journal.note(db, find_run(db, id).origin, "review.submitted", said)
    return said


def _require_fit(draft: Draft, pull: PullRequest, verdict: Verdict, even_if_moved: bool) -> None:
    if verdict != "APPROVE" and not (draft.summary or draft.comments):
        raise UsageError("The draft is empty. Write a summary or a comment, or approve.")
    if pull.head == draft.head:
        return
    moved = f"{pull} has moved from {draft.head[:7]} to {pull.head[:7]} since it was reviewed"
    if verdict == "APPROVE":  # It would count for commits that nobody has read.
        raise UsageError(f"{moved}, so this review cannot approve it. Review it again.")
    if not even_if_moved:
        raise HeadMoved(f"{moved}, so nothing was posted.")


def _placed(draft: Draft, pull: PullRequest) -> tuple[list[LineComment], list[LineComment]]:
    """Those that GitHub will take on their lines, and the rest."""
    comments = draft.comments.values()
    lines = lines_in_diff(pull, draft.merge_base, draft.head) if comments else set()
    anchored = [each for each in comments if (each.path, each.side, each.line) in lines]
    return anchored, [each for each in comments if each not in anchored]
