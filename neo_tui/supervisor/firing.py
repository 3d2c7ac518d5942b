"""The duty that does what the schedules say. It needs no model of its own."""

import time
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

from msgspec.structs import replace

from neo_tui.config.errors import UsageError
from neo_tui.config.paths import Place
from neo_tui.runs.records import ENDED, LIVE, Run, find_run
from neo_tui.supervisor.briefing import DAY, briefing
from neo_tui.supervisor.notices import notify
from neo_tui.supervisor.schedules import Job, Schedule, claim_due, next_due, pause_schedule
from neo_tui.supervisor.station import LONGEST_SLEEP, Station, reason_of

MOST_FAILURES = 3  # in a row


async def serve(station: Station) -> NoReturn:
    while True:
        seen, now = station.pulse.newest, time.time()
        due = next_due(station.db) or now + LONGEST_SLEEP
        if due > now:
            await station.pulse.past(seen, min(due - now, LONGEST_SLEEP))
        else:
            await fire_due(station, now)


async def fire_due(station: Station, now: float) -> None:
    while schedule := claim_due(station.db, now):
        if schedule.job:
            await _start(station, schedule, schedule.job)
        else:
            headline, text = briefing(station.db, schedule.last_at or now - DAY, now)
            station.note("supervisor.briefing", headline, words=text)
            notify(station.db, station.origin, f"Briefing: {headline}", text)


async def _start(station: Station, schedule: Schedule, job: Job) -> None:
    name, last = schedule.name, _last_run(station, schedule)
    if last and last.status in LIVE:
        text = f"The schedule {name} is skipped: run {last.id} is still {last.status}."
        return station.note("schedule.skipped", text, schedule=name)
    failures = schedule.failures
    if last and last.status in ENDED:
        failures = failures + 1 if last.status == "failed" else 0
    run, problem = None, last and last.error
    if failures < MOST_FAILURES:
        # Sealed, so that no rule that the person gave for their own work lets a command push.
        order = replace(job.order, git_strategy="local", sealed=True, meta={"schedule": name})
        station.note("schedule.fired", f"The schedule {name} is due.", schedule=name)
        folder = Path(job.folder) if Path(job.folder).is_dir() else schedule.repository
        try:
            run, _ = await station.dispatch(Place.at(folder), order)
        except Exception as error:
            failures, problem = failures + 1, reason_of(error)
            station.warn("schedule.failed", f"The schedule {name} did not start.", problem)
    station.db.execute(
        "UPDATE schedules SET last_run = ?, failures = ? WHERE name = ?",
        (run and run.id, failures, name),
    )
    if failures >= MOST_FAILURES:
        pause_schedule(station.db, name)
        text = f"The schedule {name} failed {failures} times in a row, so it is paused."
        remedy = f"`neo schedule resume {name}` starts it again."
        station.warn("schedule.failed", text, f"{problem}\n\n{remedy}")


def _last_run(station: Station, schedule: Schedule) -> Run | None:
    with suppress(UsageError):  # It has been removed.
        return find_run(station.db, schedule.last_run) if schedule.last_run else None
    return None
