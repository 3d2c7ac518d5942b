"""Start `review-pr` at a pull request's exact head, and turn its findings into a draft review."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import msgspec

from neo_tui.config.errors import UsageError
from neo_tui.config.format import pluralize
from neo_tui.config.paths import Project
from neo_tui.masking.masker import Masker
from neo_tui.repo.github.comments import LineComment
from neo_tui.repo.github.gh import GitHubError
from neo_tui.repo.github.pull_context import describe_pull, wrap_untrusted
from neo_tui.repo.github.pulls import read_pull
from neo_tui.repo.github.remotes import fetch_pull
from neo_tui.repo.github.repository import Repository
from neo_tui.role.results import Finding
from neo_tui.runs.draft_reviews import DraftReview, save_draft
from neo_tui.runs.order import Order
from neo_tui.runs.pipeline.context import PipelineContext
from neo_tui.runs.pipeline.github_target import find_target, require_unaffected_checkout, seal_order

MAX_COMMENT_CHARACTERS = 80_000  # characters of comments


def prepare(project: Project, order: Order) -> Order:
    _, pull, branch, instructions = find_target(project, order.goal)
    if pull is None:
        raise UsageError(f"{branch} has no open pull request. Name one, as in /review-pr 12.")
    with ThreadPoolExecutor() as pool:
        said = pool.submit(describe_pull, pull, MAX_COMMENT_CHARACTERS)
        revision = fetch_pull(project.root, pull)
    require_unaffected_checkout(project.root, pull.repository, pull.number, revision)
    facts = {
        "repository": msgspec.to_builtins(pull.repository),
        "number": pull.number,
        "said": wrap_untrusted(Masker(project).mask("\n\n".join(said.result()))),
    }
    goal = f"Review {pull}" + (f": {instructions}" if instructions else "")
    return seal_order(order, goal, revision.head, revision.merge_base, facts)


async def perform(context: PipelineContext, summary: str, findings: list[Any]) -> dict[str, Any]:
    order = context.spec.order
    assert order.at and order.against
    found = msgspec.convert(findings, list[Finding])
    draft = DraftReview(
        context.id,
        Repository(**order.facts["repository"]),
        order.facts["number"],
        order.at,
        order.against,
        summary,
        dict(enumerate(map(_comment_from_finding, found), 1)),
    )
    save_draft(context.db, draft)
    moved = await asyncio.to_thread(_describe_moved_head, draft)
    return {"head": draft.head[:12], "moved": moved, "size": pluralize(len(found), "comment")}


def _comment_from_finding(finding: Finding) -> LineComment:
    body = f"{finding.severity.capitalize()}: {finding.title}\n\n{finding.detail}"
    return LineComment(finding.file, finding.line, body.strip())


def _describe_moved_head(draft: DraftReview) -> str:
    try:
        head = read_pull(draft.repository, draft.number).head
    except GitHubError:  # No reason to hold back a finished review. Submitting it looks again.
        return ""
    if head == draft.head:
        return ""
    return f"**It has moved on to {head[:12]}**, which was not reviewed."
