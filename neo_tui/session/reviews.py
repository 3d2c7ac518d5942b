"""Record a session's reviews, and decide what they show. Missing evidence is never an approval."""

from enum import Enum, auto
from typing import Any

import msgspec
from msgspec.structs import replace

from neo_tui.agent.messages import Prompt, Reply, ToolResult
from neo_tui.config.format import one_line, pluralize
from neo_tui.config.paths import Project
from neo_tui.role.results import SEVERITIES, compute_verdict
from neo_tui.safety.clone_project import CloneProject
from neo_tui.session.entries import Receipt, ReviewReport
from neo_tui.session.session import Session
from neo_tui.session.store import SessionStore
from neo_tui.tools.changes import NARROWED, NO_CHANGES, NO_COMMITS, ChangesTool, unread_pages
from neo_tui.tools.findings import FindingsArguments, FindingsTool
from neo_tui.tools.tool import Output, ToolError

REVIEW_INCOMPLETE = "review incomplete"  # the summary of a subagent that could not review
_NO_DIFF_HINT = "If you were asked to review code as it stands, and did, resend with `no_diff`."
_UNSEEN = "It did not read the whole diff, with `changes`, before it wrote its findings."


class _Proof(Enum):
    """What a list of findings must rest on to approve."""

    NONE = auto()  # Nobody asked for a review.
    DIFF_OR_CODE = auto()  # The request may name code, so `no_diff` is taken at its word.
    WHOLE_DIFF = auto()


def record_review(
    session: Session, project: Project, args: FindingsArguments, anchors: tuple[str, ...]
) -> Output:
    """Save one call of `findings`, and tell the model how it counts."""
    store, reason = session.store, args.could_not_review
    anchored = dict(zip(args.findings, anchors, strict=True))
    match [each.entry for each in store.read(kinds=[Reply, ReviewReport], last=1)]:
        case [ReviewReport() as earlier]:  # Two calls in one reply are two parts of one list.
            anchored = dict(zip(earlier.findings, earlier.anchors, strict=True)) | anchored
            reason = reason or earlier.incomplete
    ranked = sorted(anchored, key=lambda finding: SEVERITIES.index(finding.severity))
    kept = tuple(ranked[: session.role.max_findings if session.role else None])

    turn_start = next((each.position for each in store.read(kinds=[Receipt], last=1)), 0)
    proof = (
        _proof_needed(session, project, turn_start)
        if compute_verdict(kept) == "approved"
        else _Proof.NONE
    )
    may_skip_diff = proof is not _Proof.WHOLE_DIFF
    scope = (
        ReviewReport(())
        if args.no_diff and may_skip_diff
        else _check_coverage(store, turn_start, proof)
    )
    report = ReviewReport(
        kept,
        tuple(anchored[finding] for finding in kept),
        incomplete=reason or scope.incomplete,
        no_changes=scope.no_changes and not kept,
    )
    session.record(report)

    summary = pluralize(len(kept), "finding")
    text = [f"Recorded {summary}."]
    if len(kept) < len(ranked):
        text.append(f"They are the worst of {len(ranked)}, as this agent may report no more.")
    if reason:
        text.append(f"The review fails, unless you resend the whole list without this: {reason}")
    elif report.incomplete:
        text += ["The review fails, unless you see all the work and resend.", scope.incomplete]
    elif report.no_changes:
        text.append("There were no changes, so nothing is approved.")
    if may_skip_diff and not reason and format_caveat(report):
        text.append(_NO_DIFF_HINT)
    return Output(" ".join(text), summary)


def latest_review(store: SessionStore, start: int = 0) -> ReviewReport | None:
    """Return the review from position `start` on, or None if `findings` was never called."""
    review = None
    for each in store.read(start, kinds=[ReviewReport, ToolResult]):
        match each.entry:
            case ReviewReport() as report:
                review = report
            case ToolResult(tool=FindingsTool.name, failed=True, text=text):
                reason = f"The last list of findings was not accepted. {one_line(text, 300)}"
                review = replace(review or ReviewReport(()), incomplete=reason)
    return review


def required_review(store: SessionStore, start: int = 0) -> ReviewReport:
    """Return the review of a turn that had to make one. Only an empty scope needs no findings."""
    if review := latest_review(store, start):
        return review
    scope = _check_coverage(store, start, _Proof.NONE)
    if scope.incomplete or scope.no_changes:
        return scope
    return ReviewReport((), incomplete="The model ended without recording its findings.")


def format_caveat(review: ReviewReport) -> str:
    """Say why a review does not cover any work, or all of it. Empty if it does."""
    if review.incomplete:
        return f"The review is incomplete. {review.incomplete}"
    return "There were no changes to review." if review.no_changes else ""


def review_result(store: SessionStore, summary: str) -> dict[str, Any]:
    """Return what a reviewing run hands back. An incomplete review fails the run."""
    if (review := latest_review(store)) is None:
        raise ToolError(
            "Not finished: call `findings` first, with an empty list if you found nothing, or "
            "with `could_not_review`."
        )
    result = {
        "summary": f"{format_caveat(review)}\n\n{summary}".strip(),
        "findings": msgspec.to_builtins(review.findings),
        "verdict": compute_verdict(review.findings, bool(review.incomplete), review.no_changes),
    }
    return result | {"status": "failed"} if result["verdict"] == "incomplete" else result


def _proof_needed(session: Session, project: Project, turn_start: int) -> _Proof:
    """Return the evidence that an approval needs.

    A run that was given commits to review, and a bare /review, must read the whole diff.
    """
    role = session.role
    if role and role.result == "findings":
        is_given = isinstance(project, CloneProject) and project.under_review
        return (
            _Proof.WHOLE_DIFF
            if is_given and ChangesTool.name in role.tools
            else _Proof.DIFF_OR_CODE
        )
    for each in session.store.read(turn_start, kinds=[Prompt]):
        match each.entry.typed.lower().split() if isinstance(each.entry, Prompt) else []:
            case ["/review", *named]:
                return _Proof.DIFF_OR_CODE if named else _Proof.WHOLE_DIFF
    return _Proof.NONE


def _check_coverage(store: SessionStore, start: int, proof: _Proof) -> ReviewReport:
    """Return a review with no findings, which says whether `changes` showed the work."""
    # The model has not seen the results of the calls in its last reply.
    last_reply = next((each.position for each in store.read(start, kinds=[Reply], last=1)), start)
    entries = (each.entry for each in store.read(start, last_reply, kinds=[ToolResult]))
    results = [entry for entry in entries if isinstance(entry, ToolResult)]
    looks = [it for it in results if it.tool == ChangesTool.name or it.summary == REVIEW_INCOMPLETE]
    shown = [look.summary for look in looks if not look.failed]
    failure = next((look.text for look in looks if look.failed), "")
    # Uncommitted work alone is no stand-in for a branch that could not be shown.
    if failure and all(summary.endswith(NO_COMMITS) for summary in shown):
        return ReviewReport((), incomplete=failure)
    if proof is _Proof.WHOLE_DIFF:
        shown = [summary for summary in shown if NARROWED not in summary]
    if not shown and proof is not _Proof.NONE:
        return ReviewReport((), incomplete=_UNSEEN)
    subagents = [it.summary for it in results if it.tool == "agent" and not it.failed]
    is_delegated = any("finding" in summary for summary in subagents)  # A reviewer read it.
    if not is_delegated and (unread := unread_pages(shown)):
        return ReviewReport(
            (), incomplete=f"It left {pluralize(unread, 'page')} of the diff unread."
        )
    return ReviewReport(
        (), no_changes=bool(shown) and all(it.startswith(NO_CHANGES) for it in shown)
    )
