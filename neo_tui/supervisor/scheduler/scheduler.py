"""The service that starts scheduled runs and sends briefings. It needs no model of its own."""

import time
from pathlib import Path
from typing import NoReturn

from msgspec.structs import replace

from neo_tui.config.paths import Project
from neo_tui.runs.store import LIVE
from neo_tui.session.errors import format_error
from neo_tui.store.database import transaction
from neo_tui.supervisor.briefing import DAY, build_briefing
from neo_tui.supervisor.context import MAX_SLEEP, DaemonContext, find_run_or_none
from neo_tui.supervisor.inbox import notify
from neo_tui.supervisor.scheduler.schedules import (
    Schedule,
    ScheduledJob,
    advance_schedule,
    next_schedule,
    pause_schedule,
)

MAX_FAILURES = 3  # in a row


async def serve(context: DaemonContext) -> NoReturn:
    while True:
        seen = context.journal_watcher.newest
        await run_due_schedules(context, time.time())
        coming = next_schedule(context.db)
        wait = coming.next_at - time.time() if coming and coming.next_at else MAX_SLEEP
        await context.journal_watcher.wait_past(seen, min(wait, MAX_SLEEP))


async def run_due_schedules(context: DaemonContext, now: float) -> None:
    while (schedule := next_schedule(context.db)) and schedule.is_due(now):
        if schedule.job:
            await _start_job(context, schedule, schedule.job, now)
        else:
            _send_briefing(context, schedule, now)


def _send_briefing(context: DaemonContext, schedule: Schedule, now: float) -> None:
    headline, text = build_briefing(context.db, schedule.last_at or now - DAY, now)
    with transaction(context.db):
        if advance_schedule(context.db, schedule, now):
            context.note("supervisor.briefing", headline, words=text)
            notify(context.db, context.origin, f"Briefing: {headline}", text)


async def _start_job(
    context: DaemonContext, schedule: Schedule, job: ScheduledJob, now: float
) -> None:
    db, name, failures = context.db, schedule.name, schedule.failures
    last = find_run_or_none(db, schedule.last_run)
    if last and last.status in LIVE:
        advance_schedule(db, schedule, now)
        text = f"The schedule {name} is skipped: run {last.id} is still {last.status}."
        return context.note("schedule.skipped", text, schedule=name)
    if last:
        failures = failures + 1 if last.status in ("failed", "interrupted") else 0
    run, problem = None, last and last.error
    if failures < MAX_FAILURES:
        order = replace(job.order, git_strategy="local", cannot_push=True, meta={"schedule": name})
        context.note("schedule.fired", f"The schedule {name} is due.", schedule=name)
        folder = Path(job.folder) if Path(job.folder).is_dir() else schedule.repository
        try:
            run = await context.dispatch_once(
                Project.at(folder), order, f"{name}@{schedule.next_at}"
            )
        except Exception as error:
            failures, problem = failures + 1, format_error(error)
            context.warn("schedule.failed", f"The schedule {name} did not start.", problem)
    outcome = schedule._replace(last_run=run.id if run else None, failures=failures)
    if advance_schedule(db, outcome, now) and failures >= MAX_FAILURES:
        pause_schedule(db, name)
        text = f"The schedule {name} failed {failures} times in a row, so it is paused."
        remedy = f"`neo schedule resume {name}` starts it again."
        context.warn("schedule.failed", text, f"{problem}\n\n{remedy}")
