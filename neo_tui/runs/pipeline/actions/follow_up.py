"""Aim `ask-pr` at the revision that a review saw, whatever has been pushed since."""

from contextlib import closing

from neo_tui.config.errors import UsageError
from neo_tui.config.paths import Place
from neo_tui.repo.github.briefing import untrusted
from neo_tui.repo.github.remotes import Revision
from neo_tui.runs.brief import read_brief
from neo_tui.runs.drafts.records import find_draft
from neo_tui.runs.order import Order
from neo_tui.runs.pipeline.target import require_apart, sealed_at
from neo_tui.store.database import connect

ROOM = 40_000  # characters of the review


def prepare(place: Place, order: Order) -> Order:
    if not order.goal:
        raise UsageError("ask-pr needs a question about the pull request that was reviewed.")
    with closing(connect()) as db:
        draft = find_draft(db, place, order.args.get("review", ""))
        said = read_brief(db, draft.id).order.facts["said"]
    require_apart(
        place.root, draft.repository, draft.number, Revision(draft.head, draft.merge_base)
    )
    facts = {"pull": draft.pull, "said": said, "review": untrusted(draft.markdown()[:ROOM])}
    return sealed_at(order, order.goal, draft.head, draft.merge_base, facts)
