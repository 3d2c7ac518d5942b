"""The decisions that await a person, and what an answer sets going."""

from pathlib import Path
from typing import NamedTuple

from neo_tui.config.errors import NeoError
from neo_tui.config.paths import Place
from neo_tui.journal.decisions import Decision, list_decisions, record_answer, take_back_answer
from neo_tui.runs.control import resume
from neo_tui.runs.order import Order
from neo_tui.runs.records import FINDING, HOLDS_UP, LIVE, find_run
from neo_tui.store.database import Database


class Answered(NamedTuple):
    decision: Decision
    notes: list[str]  # for the person: what the answer has started


def pending(db: Database) -> list[Decision]:
    """Oldest first."""
    return list_decisions(db, pending=True)


def answer(db: Database, id: str, typed: str) -> Answered:
    """`typed` is an option's key, label or number. A waiting run sees the answer by itself."""
    decision, notes = record_answer(db, id, typed), []
    if decision.type == FINDING and decision.given == "yes":
        notes = _start_fixer(db, decision)
    elif decision.type in HOLDS_UP and decision.run_id:
        run = find_run(db, decision.run_id)
        if run.parent_id and (parent := find_run(db, run.parent_id)).status not in LIVE:
            run = parent
        if run.status == "interrupted":
            notes = [f"Resumed run {resume(db, run.id).id}."]
        elif run.status == "paused":
            notes = [f"Run {run.id} stays paused until `neo runs resume {run.id}`."]
    return Answered(decision, notes)


def _start_fixer(db: Database, decision: Decision) -> list[str]:
    from neo_tui.runs.dispatch import dispatch

    query = "SELECT path FROM repositories WHERE id = ?"
    (path,) = db.execute(query, (decision.repository_id,)).fetchone()
    order = Order("fixer", f"{decision.question}\n\n{decision.context}".strip())
    try:
        run, notes = dispatch(db, Place.at(Path(path)), order)
    except NeoError:
        take_back_answer(db, decision.id)  # so that it can be given again
        raise
    return [f"Started run {run.id} to fix it.", *notes]
