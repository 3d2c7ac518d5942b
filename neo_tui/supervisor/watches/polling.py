"""Poll each watched pull request or repository when due, backing off while nothing changes."""

import time
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NoReturn

from neo_tui.config.errors import UsageError
from neo_tui.config.format import one_line
from neo_tui.repo.github.checks import read_checks
from neo_tui.repo.github.comments import read_comments
from neo_tui.repo.github.gh import GitHubAuthError, RateLimited
from neo_tui.repo.github.pulls import read_pull
from neo_tui.repo.github.repository import Release, latest_release
from neo_tui.runs.dispatch import dispatch
from neo_tui.runs.order import Order
from neo_tui.session.errors import format_error
from neo_tui.store.database import Database, run_in_db_thread
from neo_tui.supervisor.context import DaemonContext
from neo_tui.supervisor.watches.delivery import advance_round, cancel_round, is_round_ready
from neo_tui.supervisor.watches.poll import (
    WatchPoll,
    find_settled_comments,
    report_checks,
    report_comments,
    report_pull_changes,
)
from neo_tui.supervisor.watches.rounds import (
    encode_untrusted,
    find_next_round_run,
    may_start_round,
    next_round_branch,
    should_fix_checks,
    start_round,
)
from neo_tui.supervisor.watches.store import (
    FixRound,
    Watch,
    find_watch,
    list_watches,
    lock_watch,
    update_watch,
)

MAX_RELEASE_NOTES = 20_000
FIRST_DELAY = 30.0  # seconds, doubled by each poll that finds nothing or fails
MAX_DELAY = 600.0
RELEASE_DELAY_FACTOR = 6
FAILURES_BEFORE_NOTICE = 3  # in a row, before the user is told of one that may be temporary


def poll_pull(poll: WatchPoll) -> None:
    watch, known = poll.watch, poll.state
    pull = read_pull(poll.repository, watch.number)
    if pull.state != "open":
        if poll.round:
            cancel_round(poll.db, poll.round)
        poll.report(pull.state, f"It is {pull.state}, so the watch has ended.")
        return poll.set_round(None, ended=pull.state)
    report_pull_changes(poll, pull)
    if poll.round:
        poll.save()
        advance_round(poll, poll.round, pull)
        if known.head != pull.head:  # What was read is from before its own push.
            return None
    checks = read_checks(poll.repository, pull.head)
    report_checks(poll, pull.head, checks)
    may_act = watch.mode != "notify" and poll.round is None
    poll.found_change |= pull.updated_at != known.updated_at
    # The timestamp has only whole seconds, so the poll after a change reads the comments once more.
    if (
        poll.found_change
        or not watch.quiet
        or (may_act and should_fix_checks(poll, pull.head, checks))
    ):
        comments = read_comments(pull)
        report_comments(poll, comments)
        if watch.mode == "notify":
            known.settled |= find_settled_comments(comments)
        known.updated_at = pull.updated_at
        poll.save(title=poll.mask(pull.title))
        if may_act:
            start_round(poll, pull, comments, checks)
    return None


def poll_releases(poll: WatchPoll) -> None:
    """Poll for a new release. Dates are compared, since a withdrawal makes an older one the
    latest."""
    if poll.round:
        advance_round(poll, poll.round, None)
    release, known = latest_release(poll.repository), poll.state
    if release is None:
        return
    if release.published_at > known.updated_at:
        notes = one_line(poll.mask(release.notes), 200)
        poll.report("release", f"{release.name} is out. {notes}", release.url)
        known.updated_at, known.release = release.published_at, release.tag
        poll.set_round(poll.round)
    if poll.watch.mode == "notify":
        known.release = ""
    elif known.release == release.tag and not poll.round and may_start_round(poll):
        run = (
            find_next_round_run(poll)
            or dispatch(poll.db, poll.project, _build_release_order(poll, release)).run
        )
        poll.report("round", f"Run {run.id} takes up {release.name}.", to_inbox=False)
        known.release = ""
        poll.set_round(FixRound(run.base, (), False, run.id), rounds=poll.watch.rounds + 1)


def _build_release_order(poll: WatchPoll, release: Release) -> Order:
    notes = poll.mask(release.notes)[:MAX_RELEASE_NOTES]
    about = {"of": poll.watch.name, "tag": release.tag, "notes": notes}
    return Order(
        "developer",
        poll.watch.note,
        constraints=(Path(__file__).with_name("release.md").read_text("utf-8").strip(),),
        context=poll.mask(f"<release>\n{encode_untrusted(about)}\n</release>"),
        branch=next_round_branch(poll),
        sealed=True,
        meta={"watch": poll.watch.id},
    )


async def serve(context: DaemonContext) -> NoReturn:
    """Poll the due watches one at a time, as GitHub asks of its clients."""
    while True:
        seen, watches = context.journal_watcher.newest, list_watches(context.db)
        if due := [each for each in watches if _is_due(context.db, each)]:
            first = min(due, key=lambda each: each.due_at)
            with suppress(UsageError):  # It has just been removed.
                await run_in_db_thread(partial(poll_watch, id=first.id, agent=context.origin.agent))
        else:
            wait = min((each.due_at - time.time() for each in watches), default=None)
            await context.journal_watcher.wait_past(seen, within=wait and min(wait, FIRST_DELAY))


def poll_watch(db: Database, id: str, agent: str | None = None) -> list[str]:
    """Poll one watch, blocking, and return what it reported. A failure becomes its `error`."""
    with lock_watch(id):
        if (watch := find_watch(db, id)).ended:
            return []
        poll = WatchPoll(db, watch, agent)
        try:
            (poll_pull if watch.number else poll_releases)(poll)
        except Exception as error:  # One watch's fault stops no other.
            _back_off(WatchPoll(db, find_watch(db, id), agent), error)  # from what was last saved
            return poll.reported
        quiet = 0 if poll.found_change else watch.quiet + 1
        poll.save(quiet=quiet, failures=0, error=None, due_at=_next_due_time(watch, quiet))
        return poll.reported


def _is_due(db: Database, watch: Watch) -> bool:
    if watch.due_at <= time.time():
        return True
    return watch.round is not None and not watch.error and is_round_ready(db, watch.round)


def _back_off(poll: WatchPoll, error: Exception) -> None:
    watch, reason = poll.watch, poll.mask(format_error(error))
    if isinstance(error, RateLimited):
        until = max(error.until + 1, time.time() + FIRST_DELAY)
        for each in _list_watches_on_host(poll):
            update_watch(poll.db, each.id, due_at=max(each.due_at, until), error=reason, quiet=0)
        poll.report("limited", reason, to_inbox=False)
        return poll.save()
    failures, needs_person = watch.failures + 1, isinstance(error, GitHubAuthError | UsageError)
    if reason != watch.error if needs_person else failures == FAILURES_BEFORE_NOTICE:
        is_told = any(
            each.error == reason for each in _list_watches_on_host(poll) if each.id != watch.id
        )
        poll.report("error", reason, to_inbox=not (is_told and isinstance(error, GitHubAuthError)))
    poll.save(failures=failures, error=reason, quiet=0, due_at=_next_due_time(watch, failures))


def _list_watches_on_host(poll: WatchPoll) -> list[Watch]:
    return [each for each in list_watches(poll.db) if each.host == poll.watch.host]


def _next_due_time(watch: Watch, doublings: int) -> float:
    delay = min(FIRST_DELAY * 2.0 ** min(doublings, 20), MAX_DELAY)
    return time.time() + delay * (1 if watch.number else RELEASE_DELAY_FACTOR)
