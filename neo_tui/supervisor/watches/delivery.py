"""See a round through: wait for its run, then push and reply, or ask the person first."""

from contextlib import suppress

from msgspec.structs import replace

from neo_tui.config.errors import NeoError
from neo_tui.config.wording import counted, one_line
from neo_tui.journal.decisions import Option, create_decision, expire, find_decision, withdraw
from neo_tui.repo.github.gh import Refused
from neo_tui.repo.github.pulls import PullRequest
from neo_tui.repo.github.remotes import head_url
from neo_tui.runs import control
from neo_tui.runs.brief import read_brief
from neo_tui.runs.clone.home import push
from neo_tui.runs.clone.start import Start
from neo_tui.runs.clone.trees import descends
from neo_tui.runs.records import ENDED, LIVE, Run
from neo_tui.store.database import Database
from neo_tui.supervisor.starting import run_if_kept
from neo_tui.supervisor.watches.holds import hold_on
from neo_tui.supervisor.watches.look import Look
from neo_tui.supervisor.watches.records import Round
from neo_tui.supervisor.watches.replies import is_silent, post_replies

PUSH = "watch.push"
EXPIRES_IN = 7 * 86_400
MOST_RESUMES = 2
MOST_OUTCOMES = 10

_BUSY = (*LIVE, "paused")
_CHOICES = (Option("yes", "Yes"), Option("no", "No", "The work stays on its branch here"))


def can_go_on(db: Database, round: Round) -> bool:
    """Whether it waits neither for its run nor for the person. This asks nothing of GitHub."""
    if (run := run_if_kept(db, round.run_id)) and run.status in _BUSY:
        return False
    return not (run and round.decision and find_decision(db, round.decision).status == "pending")


def see_through(look: Look, round: Round, pull: PullRequest | None) -> None:
    """With no pull request, the work stays on its branch."""
    run = run_if_kept(look.db, round.run_id)
    if run and run.status in _BUSY:
        return
    if run and run.status == "completed" and pull:
        _deliver(look, pull, round, run)
    elif run and run.status == "completed":
        _end(look, "prepared", f"Run {run.id} has completed. See `neo runs {run.id}`.")
    elif run is None or run.status == "cancelled":
        _end(look, "dropped", f"Run {round.run_id} was stopped, so nothing is pushed.", False)
    elif run.status == "interrupted" and round.resumes < MOST_RESUMES:
        control.resume(look.db, run.id)
        look.go_on(replace(round, resumes=round.resumes + 1))
    else:
        _end(look, "failed", f"Run {run.id} failed, so nothing is pushed. {run.error}")


def abandon(db: Database, round: Round) -> None:
    """Its commits stay on its branch."""
    if round.decision:
        expire(db, round.decision)
    if (run := run_if_kept(db, round.run_id)) and run.status not in ENDED:
        with suppress(NeoError):  # It has been told, and stops when it can.
            control.cancel(db, run.id)


def _deliver(look: Look, pull: PullRequest, round: Round, run: Run) -> None:
    brief = read_brief(look.db, run.id)
    start, tip = brief.start, brief.start.tip()
    summary = (run.result or {})["summary"].replace(f"{brief.clone_folder}/", "")
    if tip == start.base and (is_silent(summary) or not round.comments):
        text = f"Run {run.id} changed nothing. {summary}"
        return _end(look, "unchanged", text, aloud=round.mends_checks)
    if not round.is_pushed:
        if tip != start.base and pull.head not in (round.head, tip):
            return _start_over(look, round)
        if not descends(start.git, tip, round.head):
            return _end(look, "failed", f"Run {run.id} rewrote history, and neo never forces.")
        if round.decision and not _is_approved(look, round.decision, run):
            return None
        hold = None if round.decision else hold_on(look, pull, start, summary)
        if why := hold or _push(look, pull, start):
            return _ask(look, pull, round, run, why, summary)
        look.go_on(replace(round, is_pushed=True))
    return _reply(look, pull, round, summary, None if tip == start.base else tip)


def _is_approved(look: Look, id: str, run: Run) -> bool:
    """A no, or an expiry, ends the round."""
    decision = find_decision(look.db, id)
    if decision.status != "pending" and decision.given != "yes":
        text = f"The work of run {run.id} was not approved, and stays on {run.branch}."
        _end(look, "declined", text, aloud=False)
    return decision.given == "yes"


def _push(look: Look, pull: PullRequest, start: Start) -> str | None:
    """Why it failed. The branch is the pull request's own, whatever the run has said or done."""
    if (tip := start.tip()) != start.base:
        try:
            push(start, head_url(look.place.root, pull), pull.branch)
        except NeoError as error:
            return f"The push failed. {error}"
        look.known.head = tip
    return None


def _reply(look: Look, pull: PullRequest, round: Round, summary: str, pushed: str | None) -> None:
    did = f"Run {round.run_id} {f'pushed {pushed[:12]}' if pushed else 'changed nothing'}"
    try:
        replies = post_replies(pull, round, look.clean(summary), pushed)
    except Refused as error:  # as when the conversation is locked
        return _end(look, "failed", f"{did}, and could not reply. {error}")
    text = f"{did}, and left {counted(replies, 'comment')}. {summary}"
    _end(look, "delivered", text, aloud=not round.decision)


def _ask(look: Look, pull: PullRequest, round: Round, run: Run, why: str, summary: str) -> None:
    result = run.result or {}
    commits = "\n".join(f"- {one_line(subject, 200)}" for subject in result["commits"][:20])
    question = f"Reply on {look.watch.subject}?"
    if commits:
        count = counted(len(result["commits"]), "commit")
        question = f"Push {count} to {pull.branch} of {look.watch.subject}, and reply?"
        commits += f"\nSee `neo runs diff {run.id}`."
    parts = [why, commits, f"The reply:\n{summary}"]
    withdraw(look.db, run.id, [PUSH])  # A crash may have left one that nothing awaits.
    decision = create_decision(
        look.db,
        run.origin,
        look.clean(question),
        _CHOICES,
        type=PUSH,
        context=look.clean("\n\n".join(filter(None, parts))),
        expires_in=EXPIRES_IN,
    )
    look.tell("prepared", f"Run {run.id} awaits decision {decision.id}. {why}", aloud=False)
    look.go_on(replace(round, decision=decision.id))


def _start_over(look: Look, round: Round) -> None:
    abandon(look.db, round)
    look.known.settled.difference_update(round.comments)
    text = f"The branch moved, so the work of run {round.run_id} is not pushed."
    _end(look, "stale", text, aloud=False)


def _end(look: Look, kind: str, text: str, aloud: bool = True) -> None:
    outcome = one_line(look.clean(text), 1_000)
    look.known.outcomes = [*look.known.outcomes, outcome][-MOST_OUTCOMES:]
    look.tell(kind, text, aloud=aloud)
    look.go_on(None)
