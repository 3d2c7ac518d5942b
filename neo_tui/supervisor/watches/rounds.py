"""Start a round: one sealed run, at the pull request's head, on the feedback that awaits it."""

from collections.abc import Sequence
from pathlib import Path

import msgspec

from neo_tui.config.wording import counted
from neo_tui.repo.github.briefing import untrusted
from neo_tui.repo.github.checks import Check
from neo_tui.repo.github.comments import Comment
from neo_tui.repo.github.dossier import write_dossier
from neo_tui.repo.github.pulls import PullRequest
from neo_tui.repo.github.remotes import fetch_pull
from neo_tui.runs.dispatch import dispatch
from neo_tui.runs.order import Order
from neo_tui.runs.records import Run, find_run
from neo_tui.supervisor.watches.feedback import as_data, to_answer, to_mend
from neo_tui.supervisor.watches.look import Look
from neo_tui.supervisor.watches.records import Round

LONGEST_DESCRIPTION = 4_000


def start_round(
    look: Look, pull: PullRequest, comments: Sequence[Comment], checks: Sequence[Check]
) -> None:
    """If there is anything to do, and a round is left."""
    if (run := run_of_next_round(look)) is None:
        asked, failing = to_answer(look, comments), to_mend(look, pull.head, checks)
        if not (asked or failing) or not may_start_round(look):
            return
        run = dispatch(look.db, look.place, _order(look, pull, asked, failing)).run
    round = msgspec.convert(run.meta["round"] | {"run_id": run.id}, Round)
    look.known.settled.update(round.comments)
    if round.mends_checks:
        look.known.mended_head = round.head
    work = [counted(len(round.comments), "comment")] * bool(round.comments)
    work += ["the failing checks"] * round.mends_checks
    look.tell("round", f"Run {run.id} takes up {' and '.join(work)}.", aloud=False)
    look.go_on(round, rounds=look.watch.rounds + 1)


def next_branch(look: Look) -> str:
    watch = look.watch
    subject = f"pr-{watch.number}" if watch.number else "release"
    return f"neo/{subject}-{watch.id}-{watch.rounds + 1}"


def run_of_next_round(look: Look) -> Run | None:
    """One that was started just before the daemon died."""
    query = "SELECT id FROM runs WHERE branch = ? ORDER BY rowid"
    row = look.db.execute(query, (next_branch(look),)).fetchone()
    return find_run(look.db, row["id"]) if row else None


def may_start_round(look: Look) -> bool:
    """With none left, the watch goes back to notifying."""
    watch = look.watch
    if watch.rounds < watch.max_rounds:
        return True
    again = f"`neo watch mode {watch.id} {watch.mode}` gives it more."
    look.tell("limit", f"It only notifies now, after {counted(watch.rounds, 'round')}. {again}")
    look.save(mode="notify")
    return False


def _order(look: Look, pull: PullRequest, asked: dict[str, str], failing: bool) -> Order:
    watch, root = look.watch, look.place.root
    revision = fetch_pull(root, pull)
    dossier = (
        write_dossier(root, look.repository, pull.head, revision.merge_base) if failing else ""
    )
    about = {"title": pull.title, "description": look.clean(pull.body)[:LONGEST_DESCRIPTION]}
    sections = {
        "pull_request": as_data(about | {"merge_base": revision.merge_base}),
        "your_earlier_rounds": "\n".join(map(as_data, look.known.outcomes)),
        "comments": "\n".join(asked.values()),
        "failing_checks": dossier and untrusted(dossier),
    }
    context = "\n\n".join(f"<{name}>\n{text}\n</{name}>" for name, text in sections.items() if text)
    rules = Path(__file__).with_name("round.md").read_text("utf-8").strip().split("\n\n")
    own_note = [watch.note] * bool(watch.note and watch.source is None)
    round = Round(pull.head, tuple(asked), failing)
    return Order(
        "fixer",
        f"Address the feedback on {watch.subject}",
        constraints=(*rules, *own_note),
        context=look.clean(context),
        branch=next_branch(look),
        at=pull.head,
        sealed=True,
        facts={} if pull.is_from_fork else {"onto": pull.branch},
        meta={"watch": watch.id, "round": msgspec.to_builtins(round)},
    )
