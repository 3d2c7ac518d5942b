"""List the decisions that wait for the user, and act on the answers."""

from pathlib import Path
from typing import NamedTuple

from neo_tui.config.errors import NeoError
from neo_tui.config.paths import Project
from neo_tui.journal.decisions import Decision, clear_answer, list_decisions, record_answer
from neo_tui.runs.control import resume
from neo_tui.runs.order import Order
from neo_tui.runs.store import BLOCKING_DECISIONS, FINDING_DECISION, LIVE, find_run
from neo_tui.store.database import Database
from neo_tui.store.repositories import repository_path


class AnswerResult(NamedTuple):
    decision: Decision
    notes: list[str]  # for the person: what the answer has started


def list_pending(db: Database) -> list[Decision]:
    """List the pending decisions, oldest first."""
    return list_decisions(db, pending=True)


def answer(db: Database, id: str, typed: str) -> AnswerResult:
    """Record an answer, and start or resume any run that it calls for.

    `typed` is an option's key, label or number. A waiting run sees the answer by itself.
    """
    decision, notes = record_answer(db, id, typed), []
    if decision.type == FINDING_DECISION and decision.given == "yes":
        notes = _start_fixer(db, decision)
    elif decision.type in BLOCKING_DECISIONS and decision.run_id:
        run = find_run(db, decision.run_id)
        if run.parent_id and (parent := find_run(db, run.parent_id)).status not in LIVE:
            run = parent
        if run.status == "interrupted":
            notes = [f"Resumed run {resume(db, run.id).id}."]
        elif run.status == "paused":
            notes = [f"Run {run.id} stays paused until `neo runs resume {run.id}`."]
    return AnswerResult(decision, notes)


def _start_fixer(db: Database, decision: Decision) -> list[str]:
    from neo_tui.runs.dispatch import dispatch

    path = repository_path(db, decision.repository_id)
    assert path, "a finding is a run's, and a run has a repository"
    order = Order("fixer", f"{decision.question}\n\n{decision.context}".strip())
    try:
        run, notes = dispatch(db, Project.at(Path(path)), order)
    except NeoError:
        clear_answer(db, decision.id)  # so that it can be given again
        raise
    return [f"Started run {run.id} to fix it.", *notes]
