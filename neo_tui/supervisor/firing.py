"""The duty that does what the schedules say. It needs no model of its own."""

import time
from pathlib import Path
from typing import NoReturn

from msgspec.structs import replace

from neo_tui.config.paths import Place
from neo_tui.runs.records import LIVE
from neo_tui.store.database import transaction
from neo_tui.supervisor.briefing import DAY, briefing
from neo_tui.supervisor.notices import notify
from neo_tui.supervisor.schedules import Job, Schedule, next_schedule, pause_schedule, tick_off
from neo_tui.supervisor.starting import run_if_kept
from neo_tui.supervisor.station import LONGEST_SLEEP, Station, reason_of

MOST_FAILURES = 3  # in a row


async def serve(station: Station) -> NoReturn:
    while True:
        seen = station.pulse.newest
        await fire_due(station, time.time())
        coming = next_schedule(station.db)
        wait = coming.next_at - time.time() if coming and coming.next_at else LONGEST_SLEEP
        await station.pulse.past(seen, min(wait, LONGEST_SLEEP))


async def fire_due(station: Station, now: float) -> None:
    while (schedule := next_schedule(station.db)) and schedule.is_due(now):
        if schedule.job:
            await _start(station, schedule, schedule.job, now)
        else:
            _brief(station, schedule, now)


def _brief(station: Station, schedule: Schedule, now: float) -> None:
    headline, text = briefing(station.db, schedule.last_at or now - DAY, now)
    with transaction(station.db):
        if tick_off(station.db, schedule, now):
            station.note("supervisor.briefing", headline, words=text)
            notify(station.db, station.origin, f"Briefing: {headline}", text)


async def _start(station: Station, schedule: Schedule, job: Job, now: float) -> None:
    db, name, failures = station.db, schedule.name, schedule.failures
    last = run_if_kept(db, schedule.last_run)
    if last and last.status in LIVE:
        tick_off(db, schedule, now)
        text = f"The schedule {name} is skipped: run {last.id} is still {last.status}."
        return station.note("schedule.skipped", text, schedule=name)
    if last:
        failures = failures + 1 if last.status in ("failed", "interrupted") else 0
    run, problem = None, last and last.error
    if failures < MOST_FAILURES:
        order = replace(job.order, git_strategy="local", cannot_push=True, meta={"schedule": name})
        station.note("schedule.fired", f"The schedule {name} is due.", schedule=name)
        folder = Path(job.folder) if Path(job.folder).is_dir() else schedule.repository
        try:
            run = await station.dispatch_once(Place.at(folder), order, f"{name}@{schedule.next_at}")
        except Exception as error:
            failures, problem = failures + 1, reason_of(error)
            station.warn("schedule.failed", f"The schedule {name} did not start.", problem)
    outcome = schedule._replace(last_run=run.id if run else None, failures=failures)
    if tick_off(db, outcome, now) and failures >= MOST_FAILURES:
        pause_schedule(db, name)
        text = f"The schedule {name} failed {failures} times in a row, so it is paused."
        remedy = f"`neo schedule resume {name}` starts it again."
        station.warn("schedule.failed", text, f"{problem}\n\n{remedy}")
