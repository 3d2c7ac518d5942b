"""Offer a repository a setup command, once. No run waits for the answer."""

from pathlib import Path

from neo_tui.journal.decisions import Decision, Option, create_decision, list_decisions
from neo_tui.journal.entries import Origin
from neo_tui.runs.clone.setup import propose_setup
from neo_tui.store.database import Database, transaction

TYPE = "runs.setup"  # No decision that a person or a program creates has a dot in its type.


def propose_once(db: Database, repository: int, root: Path) -> str:
    """Words for the person, or nothing."""
    if not (command := propose_setup(root)):
        return ""
    with transaction(db):
        if _proposal(db, repository):
            return ""
        decision = create_decision(
            db,
            Origin(repository),
            "Run this in each run's clone, in the sandbox, before the agent starts?",
            (Option("yes", "Yes"), Option("no", "No")),
            type=TYPE,
            context=command,
        )
    return (
        f"A clone has no dependencies. To run `{command}` in each from now on: "
        f"`neo decision answer {decision.id} yes`, or set `runs.setup`."
    )


def accepted_setup(db: Database, repository: int) -> str | None:
    proposal = _proposal(db, repository)
    return proposal.context if proposal and proposal.given == "yes" else None


def _proposal(db: Database, repository: int) -> Decision | None:
    return next((d for d in list_decisions(db, type=TYPE) if d.repository_id == repository), None)
