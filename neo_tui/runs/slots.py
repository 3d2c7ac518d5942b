"""Hand out the slots in which runs work. It imports little, since a queued worker waits here."""

import time
from collections import Counter

from neo_tui.runs.store import (
    POLL_SECONDS,
    PRIORITIES,
    reap_dead_workers,
    requested_status,
    set_status,
)
from neo_tui.store.database import Database, transaction


def acquire_slot(db: Database, id: str) -> bool:
    """Turn a queued run into a running one, if its turn has come.

    Slots go by priority and then by age, within `max_total` and `max_per_repo`.
    """
    while id not in (entitled := _list_admitted(db)):
        if not reap_dead_workers(db, entitled):
            return False
    with transaction(db):
        if admitted := id in _list_admitted(db):
            set_status(db, id, "running")
    return admitted


def wait_for_slot(db: Database, id: str) -> None:
    """Block until a queued run has a slot, or is asked to stop."""
    while not (requested_status(db, id) or acquire_slot(db, id)):
        time.sleep(POLL_SECONDS)


def _list_admitted(db: Database) -> list[str]:
    """List the runs that hold a slot, and the queued ones that the free slots belong to."""
    rows = db.execute(
        "SELECT id, status, priority, repository_id, max_total, max_per_repo FROM runs"
        " WHERE status IN ('running', 'queued') AND NOT is_pipeline ORDER BY rowid"
    ).fetchall()
    rows.sort(key=lambda row: (row["status"] == "queued", PRIORITIES.index(row["priority"])))
    entitled: list[str] = []
    taken: Counter[int] = Counter()
    for id, status, _, repository, max_total, max_per_repo in rows:
        if status == "running" or (len(entitled) < max_total and taken[repository] < max_per_repo):
            entitled.append(id)
            taken[repository] += 1
    return entitled
