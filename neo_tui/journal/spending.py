"""What has been spent: a journal entry for each request, and running totals by day."""

import datetime
from typing import Literal, NamedTuple

from neo_tui.config.wording import spent
from neo_tui.journal.entries import Origin, write
from neo_tui.store.database import Database

Grouping = Literal["agent", "model", "repository"]
_COLUMNS = {"agent": "agent", "model": "model", "repository": "path"}

SUPERVISOR = "supervisor:"  # how the agent name of each one starts

# A step goes by its pipeline. A schedule's run is the person's own order.
_SUPERVISOR_OF_RUN = """
SELECT top.chat_id, json_extract(top.meta_json, '$.past_cap')
FROM runs JOIN runs AS top ON top.id = coalesce(runs.parent_id, runs.id)
WHERE runs.id = ? AND top.chat_id GLOB ? AND json_extract(top.meta_json, '$.schedule') IS NULL
"""
# The journal has no index by time, but its ids are in order.
_COSTS_OF_RUNS = """
SELECT total(json_extract(data, '$.usd')) FROM journal
WHERE id > coalesce((SELECT id FROM journal WHERE at < :midnight ORDER BY id DESC LIMIT 1), 0)
    AND type = 'cost' AND json_extract(data, '$.supervisor') = :agent
"""


class Supervised(NamedTuple):
    agent: str  # of the supervisor
    may_pass_cap: bool  # The person agreed to this run, knowing that it could.


class Total(NamedTuple):
    usd: float = 0.0
    requests: int = 0
    unpriced: int = 0  # requests to models with no known price

    def __str__(self) -> str:
        return spent(self.usd, self.unpriced)


def today() -> str:
    return datetime.date.today().isoformat()


def midnight(days_ahead: int = 0) -> float:
    day = datetime.date.today() + datetime.timedelta(days_ahead)
    return datetime.datetime.combine(day, datetime.time()).timestamp()


def supervisor_of(db: Database, agent: str | None, run_id: str | None) -> Supervised | None:
    """Return the supervisor that pays for a request: its own, or one of a run that it chose."""
    if run_id is None:
        return Supervised(agent, False) if agent and agent.startswith(SUPERVISOR) else None
    row = db.execute(_SUPERVISOR_OF_RUN, (run_id, f"{SUPERVISOR}*")).fetchone()
    return Supervised(row[0], bool(row[1])) if row else None


def supervised_usd(db: Database, agent: str) -> float:
    """Return what a supervisor and its runs have spent today, also runs that were removed since."""
    (runs,) = db.execute(_COSTS_OF_RUNS, {"agent": agent, "midnight": midnight()}).fetchone()
    return float(runs + totals(db, "agent", today()).get(agent, Total()).usd)


def charge(db: Database, origin: Origin, model: str, usd: float | None, **data: object) -> None:
    """Call it inside a transaction."""
    price = spent(usd or 0, usd is None)
    if origin.run_id and (payer := supervisor_of(db, origin.agent, origin.run_id)):
        data["supervisor"] = payer.agent
    write(db, origin, "cost", f"{price} {model}", usd=usd, model=model, **data)
    db.execute(
        "INSERT INTO spending VALUES (?, ?, ?, ?, ?, 1, ?) ON CONFLICT DO UPDATE"
        " SET usd = usd + excluded.usd, requests = requests + 1,"
        " unpriced = unpriced + excluded.unpriced",
        (today(), origin.repository_id, origin.agent, model, usd or 0, usd is None),
    )


def total(db: Database, day: str | None = None, where: str = "1") -> Total:
    """Of one day, or of all time."""
    return totals(db, None, day, where)[""]


def totals(
    db: Database, by: Grouping | None, day: str | None = None, where: str = "1"
) -> dict[str, Total]:
    name, grouped = (_COLUMNS[by], "GROUP BY 1 ORDER BY 2 DESC") if by else ("''", "")
    rows = db.execute(
        f"SELECT {name}, total(usd), coalesce(sum(requests), 0), coalesce(sum(unpriced), 0)"
        " FROM spending JOIN repositories ON repositories.id = repository_id"
        f" WHERE {'day = :day' if day else '1'} AND {where} {grouped}",
        {"day": day},
    )
    return {row[0]: Total(*row[1:]) for row in rows}
