"""Aim `review-pr` at a pull request's exact head, and turn its findings into a draft review."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import msgspec

from neo_tui.config.errors import UsageError
from neo_tui.config.paths import Place
from neo_tui.config.wording import counted
from neo_tui.repo.github.briefing import describe, untrusted
from neo_tui.repo.github.comments import LineComment
from neo_tui.repo.github.gh import GitHubError
from neo_tui.repo.github.pulls import read_pull
from neo_tui.repo.github.remotes import fetch_pull
from neo_tui.repo.github.repository import Repository
from neo_tui.role.results import Finding
from neo_tui.runs.drafts.records import Draft, save_draft
from neo_tui.runs.order import Order
from neo_tui.runs.pipeline.scene import Scene
from neo_tui.runs.pipeline.target import find_target, require_apart, sealed_at
from neo_tui.safety.masking import Masker

ROOM = 80_000  # characters of comments


def prepare(place: Place, order: Order) -> Order:
    _, pull, branch, wishes = find_target(place, order.goal)
    if pull is None:
        raise UsageError(f"{branch} has no open pull request. Name one, as in /review-pr 12.")
    with ThreadPoolExecutor() as pool:
        said = pool.submit(describe, pull, ROOM)
        revision = fetch_pull(place.root, pull)
    require_apart(place.root, pull.repository, pull.number, revision)
    facts = {
        "repository": msgspec.to_builtins(pull.repository),
        "number": pull.number,
        "said": untrusted(Masker(place).mask("\n\n".join(said.result()))),
    }
    goal = f"Review {pull}" + f": {wishes}" * bool(wishes)
    return sealed_at(order, goal, revision.head, revision.merge_base, facts)


async def perform(scene: Scene, summary: str, findings: list[Any]) -> dict[str, Any]:
    order = scene.brief.order
    assert order.at and order.against
    found = msgspec.convert(findings, list[Finding])
    draft = Draft(
        scene.id,
        Repository(**order.facts["repository"]),
        order.facts["number"],
        order.at,
        order.against,
        summary,
        dict(enumerate(map(_comment, found), 1)),
    )
    save_draft(scene.db, draft)
    moved = await asyncio.to_thread(_whether_moved, draft)
    return {"head": draft.head[:12], "moved": moved, "size": counted(len(found), "comment")}


def _comment(finding: Finding) -> LineComment:
    body = f"{finding.severity.capitalize()}: {finding.title}\n\n{finding.detail}"
    return LineComment(finding.file, finding.line, body.strip())


def _whether_moved(draft: Draft) -> str:
    try:
        head = read_pull(draft.repository, draft.number).head
    except GitHubError:  # No reason to hold back a finished review. Submitting it looks again.
        return ""
    return f"**It has moved on to {head[:12]}**, which was not reviewed." * (head != draft.head)
