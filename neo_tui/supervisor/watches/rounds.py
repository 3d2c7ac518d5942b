"""Start a round: one sealed run, at the pull request's head, on the feedback that awaits it."""

from collections.abc import Sequence
from pathlib import Path

import msgspec

from neo_tui.config.format import pluralize
from neo_tui.repo.github.checks import CiCheck, build_ci_report
from neo_tui.repo.github.comments import PullComment
from neo_tui.repo.github.pull_context import wrap_untrusted
from neo_tui.repo.github.pulls import PullRequest
from neo_tui.repo.github.remotes import fetch_pull
from neo_tui.runs.dispatch import dispatch
from neo_tui.runs.order import Order
from neo_tui.runs.store import Run, find_run
from neo_tui.supervisor.watches.feedback import (
    encode_untrusted,
    select_comments_to_answer,
    should_fix_checks,
)
from neo_tui.supervisor.watches.poll import WatchPoll
from neo_tui.supervisor.watches.store import FixRound

MAX_DESCRIPTION_LENGTH = 4_000


def start_round(
    poll: WatchPoll, pull: PullRequest, comments: Sequence[PullComment], checks: Sequence[CiCheck]
) -> None:
    """Start a fix round, if there is feedback to address and the watch has a round left."""
    if (run := find_next_round_run(poll)) is None:
        asked, failing = (
            select_comments_to_answer(poll, comments),
            should_fix_checks(poll, pull.head, checks),
        )
        if not (asked or failing) or not may_start_round(poll):
            return
        run = dispatch(poll.db, poll.project, _build_order(poll, pull, asked, failing)).run
    round = msgspec.convert(run.meta["round"] | {"run_id": run.id}, FixRound)
    poll.state.settled.update(round.comments)
    if round.mends_checks:
        poll.state.mended_head = round.head
    work = [pluralize(len(round.comments), "comment")] if round.comments else []
    if round.mends_checks:
        work.append("the failing checks")
    poll.report("round", f"Run {run.id} takes up {' and '.join(work)}.", aloud=False)
    poll.set_round(round, rounds=poll.watch.rounds + 1)


def next_round_branch(poll: WatchPoll) -> str:
    watch = poll.watch
    subject = f"pr-{watch.number}" if watch.number else "release"
    return f"neo/{subject}-{watch.id}-{watch.rounds + 1}"


def find_next_round_run(poll: WatchPoll) -> Run | None:
    """Return the next round's run if it exists already, as when the daemon died after starting
    it."""
    query = "SELECT id FROM runs WHERE branch = ? ORDER BY rowid"
    row = poll.db.execute(query, (next_round_branch(poll),)).fetchone()
    return find_run(poll.db, row["id"]) if row else None


def may_start_round(poll: WatchPoll) -> bool:
    """Return whether a round is left. If none is, switch the watch to `notify` mode."""
    watch = poll.watch
    if watch.rounds < watch.max_rounds:
        return True
    again = f"`neo watch mode {watch.id} {watch.mode}` gives it more."
    poll.report("limit", f"It only notifies now, after {pluralize(watch.rounds, 'round')}. {again}")
    poll.save(mode="notify")
    return False


def _build_order(poll: WatchPoll, pull: PullRequest, asked: dict[str, str], failing: bool) -> Order:
    watch, root = poll.watch, poll.project.root
    revision = fetch_pull(root, pull)
    ci_report = (
        build_ci_report(root, poll.repository, pull.head, revision.merge_base) if failing else ""
    )
    about = {"title": pull.title, "description": poll.mask(pull.body)[:MAX_DESCRIPTION_LENGTH]}
    sections = {
        "pull_request": encode_untrusted(about | {"merge_base": revision.merge_base}),
        "your_earlier_rounds": "\n".join(map(encode_untrusted, poll.state.outcomes)),
        "comments": "\n".join(asked.values()),
        "failing_checks": ci_report and wrap_untrusted(ci_report),
    }
    context = "\n\n".join(f"<{name}>\n{text}\n</{name}>" for name, text in sections.items() if text)
    rules = Path(__file__).with_name("round.md").read_text("utf-8").strip().split("\n\n")
    own_note = [watch.note] if watch.note and watch.source is None else []
    round = FixRound(pull.head, tuple(asked), failing)
    return Order(
        "fixer",
        f"Address the feedback on {watch.subject}",
        constraints=(*rules, *own_note),
        context=poll.mask(context),
        branch=next_round_branch(poll),
        at=pull.head,
        sealed=True,
        facts={} if pull.is_from_fork else {"onto": pull.branch},
        meta={"watch": watch.id, "round": msgspec.to_builtins(round)},
    )
