"""Schedules as the database has them."""

import sqlite3
from pathlib import Path
from typing import NamedTuple

import msgspec

from neo_tui.config.errors import UsageError, suggest
from neo_tui.config.paths import Place
from neo_tui.config.wording import timestamp
from neo_tui.journal import entries as journal
from neo_tui.journal.entries import Origin
from neo_tui.runs.order import Order
from neo_tui.store.database import Database, transaction
from neo_tui.store.repositories import repository_id
from neo_tui.supervisor.names import checked
from neo_tui.supervisor.timing import Once, Timing


class Job(msgspec.Struct, frozen=True):
    order: Order
    folder: str  # where it was added. Once that is gone, its repository stands in


class Schedule(NamedTuple):
    name: str
    timing: Timing
    job: Job | None  # None: a briefing
    repository_id: int
    repository: Path
    next_at: float | None  # None: it is over
    paused: bool
    last_at: float | None
    last_run: str | None
    failures: int  # in a row

    @property
    def status(self) -> str:
        return "done" if self.next_at is None else "paused" if self.paused else "active"

    def is_due(self, now: float) -> bool:
        return self.next_at is not None and self.next_at <= now

    def as_json(self) -> dict[str, object]:
        order = self.job and self.job.order
        return {
            "name": self.name,
            "status": self.status,
            "when": str(self.timing),
            "agent": order and order.agent,
            "prompt": order and order.goal,
            "repository": order and str(self.repository),
            "next_at": self.next_at and timestamp(self.next_at),
            "last_at": self.last_at and timestamp(self.last_at),
            "last_run": self.last_run,
        }


_SELECT = (
    "SELECT name, timing, job, repository_id, path, next_at, paused, last_at, last_run, failures"
    " FROM schedules JOIN repositories ON repositories.id = repository_id"
)


def add_schedule(
    db: Database, place: Place, name: str, timing: Timing, job: Job | None, now: float
) -> Schedule:
    """It may take the name of one that is over."""
    from neo_tui.safety.masking import Masker  # A listing does not need it.

    Masker(place).refuse_secrets(job and job.order, "The schedule")
    name, repository = checked(name, "schedule"), repository_id(db, place)
    encoded = [each and msgspec.json.encode(each).decode() for each in (timing, job)]
    with transaction(db):
        db.execute("DELETE FROM schedules WHERE name = ? AND next_at IS NULL", (name,))
        added = db.execute(
            "INSERT OR IGNORE INTO schedules (name, timing, job, repository_id, next_at)"
            " VALUES (?, ?, ?, ?, ?)",
            (name, *encoded, repository, timing.after(now)),
        )
        if not added.rowcount:
            raise UsageError(f"There is a schedule {name}. Remove it, or choose another name.")
        return _announce(db, find_schedule(db, name), "added")


def list_schedules(db: Database) -> list[Schedule]:
    """The soonest first, and last those that are paused or over."""
    return list(map(_schedule, db.execute(f"{_SELECT} ORDER BY next_at IS NULL, paused, next_at")))


def find_schedule(db: Database, name: str) -> Schedule:
    name = checked(name, "schedule")
    if row := db.execute(f"{_SELECT} WHERE name = ?", (name,)).fetchone():
        return _schedule(row)
    names = (each.name for each in list_schedules(db))
    hint = suggest(name, names) or " `neo schedule list` lists them."
    raise UsageError(f"There is no schedule {name}.{hint}")


def pause_schedule(db: Database, name: str) -> Schedule:
    with transaction(db):
        schedule = _not_over(db, name)
        db.execute("UPDATE schedules SET paused = 1 WHERE name = ?", (schedule.name,))
        return _announce(db, find_schedule(db, name), "paused")


def resume_schedule(db: Database, name: str, now: float) -> Schedule:
    """What fell in the pause is not made up for, unless it was to happen only once."""
    with transaction(db):
        if (schedule := _not_over(db, name)).paused:
            timing, since = schedule.timing, max(now, schedule.last_at or 0)
            db.execute(
                "UPDATE schedules SET paused = 0, failures = 0, next_at = ? WHERE name = ?",
                (timing.at if isinstance(timing, Once) else timing.after(since), schedule.name),
            )
        return _announce(db, find_schedule(db, name), "resumed")


def remove_schedule(db: Database, name: str) -> Schedule:
    with transaction(db):
        schedule = find_schedule(db, name)
        db.execute("DELETE FROM schedules WHERE name = ?", (schedule.name,))
        return _announce(db, schedule, "removed")


def next_schedule(db: Database) -> Schedule | None:
    row = db.execute(f"{_SELECT} WHERE next_at AND NOT paused ORDER BY next_at LIMIT 1").fetchone()
    return _schedule(row) if row else None


def tick_off(db: Database, schedule: Schedule, now: float) -> bool:
    """Move it past now: so whatever was missed counts as one, and a clock that is set back repeats
    nothing. False if it has been moved or removed since it was read."""
    values = schedule._asdict() | {"now": now, "after": schedule.timing.after(now)}
    moved = db.execute(
        "UPDATE schedules SET next_at = :after, last_at = :now, last_run = :last_run,"
        " failures = :failures WHERE name = :name AND next_at = :next_at",
        values,
    )
    return bool(moved.rowcount)


def _not_over(db: Database, name: str) -> Schedule:
    if (schedule := find_schedule(db, name)).next_at is None:
        raise UsageError(f"The schedule {schedule.name} is over. Add it again with a new time.")
    return schedule


def _announce(db: Database, schedule: Schedule, verb: str) -> Schedule:
    """The entry also wakes the daemons."""
    journal.write(db, Origin(schedule.repository_id), f"schedule.{verb}", schedule.name)
    return schedule


def _schedule(row: sqlite3.Row) -> Schedule:
    return Schedule._make(row)._replace(
        timing=msgspec.json.decode(row["timing"], type=Timing),
        job=row["job"] and msgspec.json.decode(row["job"], type=Job),
        repository=Path(row["path"]),
        paused=bool(row["paused"]),
    )
