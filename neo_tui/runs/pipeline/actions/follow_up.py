"""Start `ask-pr` at the revision that was reviewed, whatever has been pushed since."""

from contextlib import closing

from neo_tui.config.errors import UsageError
from neo_tui.config.paths import Project
from neo_tui.repo.github.pull_context import wrap_untrusted
from neo_tui.repo.github.remotes import PullRevision
from neo_tui.runs.draft_reviews import find_draft
from neo_tui.runs.order import Order
from neo_tui.runs.pipeline.github_target import require_unaffected_checkout, seal_order
from neo_tui.runs.spec import read_spec
from neo_tui.store.database import connect

MAX_REVIEW_CHARACTERS = 40_000  # characters of the review


def prepare(project: Project, order: Order) -> Order:
    if not order.goal:
        raise UsageError("ask-pr needs a question about the pull request that was reviewed.")
    with closing(connect()) as db:
        draft = find_draft(db, project, order.args.get("review", ""))
        said = read_spec(db, draft.id).order.facts["said"]
    require_unaffected_checkout(
        project.root, draft.repository, draft.number, PullRevision(draft.head, draft.merge_base)
    )
    facts = {
        "pull": draft.pull,
        "said": said,
        "review": wrap_untrusted(draft.markdown()[:MAX_REVIEW_CHARACTERS]),
    }
    return seal_order(order, order.goal, draft.head, draft.merge_base, facts)
