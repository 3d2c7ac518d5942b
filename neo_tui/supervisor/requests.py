"""What a supervisor asks of the person. Each is a decision, and it does not wait for the answer."""

import time
from collections.abc import Sequence
from typing import NamedTuple

import msgspec
from msgspec import Struct

from neo_tui.config.errors import NeoError
from neo_tui.journal.decisions import Decision, Option, create_decision, find_decision
from neo_tui.journal.entries import Origin, masked
from neo_tui.runs.order import Order
from neo_tui.store.database import Database, transaction

EXPIRES_IN = 3 * 86_400
MOST_OPEN = 10
YES_OR_NO = (Option("yes", "Yes"), Option("no", "No"))


class Question(Struct, frozen=True, tag="question"):
    pass


class Launch(Struct, frozen=True, tag="launch"):
    """A yes starts this very order. No model comes between."""

    folder: str
    order: Order
    from_outside: bool = False


class Raise(Struct, frozen=True, tag="limit"):
    day: str
    usd: float


Terms = Question | Launch | Raise


class Request(NamedTuple):
    decision: Decision
    terms: Terms


def is_from_outside(terms: Terms) -> bool:
    return isinstance(terms, Launch) and terms.from_outside


def request(
    db: Database,
    name: str,
    origin: Origin,
    terms: Terms,
    question: str,
    context: str = "",
    options: Sequence[Option] = YES_OR_NO,
    until: float | None = None,
) -> Decision:
    """What is open already is not asked twice."""
    type = f"supervisor.{terms.__struct_config__.tag}"
    terms, question, context = masked(db, origin, (terms, question, context))
    with transaction(db):
        waiting = [each for each in unsettled(db, name) if each.decision.status == "pending"]
        for each, _ in waiting:
            is_same = (each.question, each.context) == (question.strip(), context)
            if each.type == type and (is_same or isinstance(terms, Raise)):
                return each
        # Counted apart, so that strangers cannot crowd out the supervisor's own.
        alike = sum(is_from_outside(each.terms) == is_from_outside(terms) for each in waiting)
        if alike >= MOST_OPEN and not isinstance(terms, Raise):
            raise NeoError(f"{MOST_OPEN} requests await the user already. Wait for the answers.")
        decision = create_decision(
            db,
            origin,
            question,
            options,
            type=type,
            context=context,
            takes_words=isinstance(terms, Question),
            expires_in=until - time.time() if until else EXPIRES_IN,
        )
        values = (decision.id, name, msgspec.json.encode(terms).decode())
        db.execute("INSERT INTO supervisor_requests VALUES (?, ?, ?)", values)
    return decision


def unsettled(db: Database, name: str) -> list[Request]:
    """Those that are open, and those whose outcome has not been acted on. Oldest first."""
    query = "SELECT decision_id, terms FROM supervisor_requests WHERE supervisor = ? ORDER BY rowid"
    return [
        Request(find_decision(db, id), msgspec.json.decode(terms, type=Terms))
        for id, terms in db.execute(query, (name,)).fetchall()
    ]


def settle(db: Database, decision: Decision) -> None:
    db.execute("DELETE FROM supervisor_requests WHERE decision_id = ?", (decision.id,))
