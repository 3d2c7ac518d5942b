"""A supervisor's own daily cap. It covers its turns, and the runs that it chose to start."""

import datetime
from typing import NamedTuple

from neo_tui.config.layers import user_settings
from neo_tui.journal import spending
from neo_tui.runs.records import LIVE
from neo_tui.store.database import Database
from neo_tui.supervisor.names import agent_of
from neo_tui.supervisor.records import Supervisor

KEPT_FOR_TURNS = 0.1  # of the cap, so that it can still read what its runs have done

# Each run that may have spent today, but for a schedule's, which is the person's own order.
_RUNS = """
SELECT status, json_extract(progress, '$.budget_usd') - cost_usd AS unspent, (
    SELECT total(json_extract(data, '$.usd')) FROM journal WHERE type = 'cost' AND at >= :midnight
    AND run_id IN (SELECT top.id UNION ALL SELECT id FROM runs WHERE parent_id = top.id)
) AS today
FROM runs AS top JOIN briefs ON briefs.run_id = top.id
WHERE chat_id = :agent AND coalesce(ended_at, :midnight) >= :midnight
    AND json_extract(meta_json, '$.schedule') IS NULL
"""


class Allowance(NamedTuple):
    cap_usd: float
    spent_usd: float
    held_usd: float  # what its runs under way may still spend

    @property
    def left_usd(self) -> float:
        return self.cap_usd - self.spent_usd - self.held_usd

    @property
    def for_runs_usd(self) -> float:
        return self.left_usd - self.cap_usd * KEPT_FOR_TURNS


def midnight(days_ahead: int = 0) -> float:
    day = datetime.date.today() + datetime.timedelta(days_ahead)
    return datetime.datetime.combine(day, datetime.time()).timestamp()


def allowance_of(db: Database, supervisor: Supervisor) -> Allowance:
    agent, today = agent_of(supervisor.name), spending.today()
    raised = supervisor.raised_usd if supervisor.raised_day == today else 0
    own = spending.totals(db, "agent", today).get(agent, spending.Total())
    runs = db.execute(_RUNS, {"agent": agent, "midnight": midnight()}).fetchall()
    return Allowance(
        max(user_settings().supervisor.daily_usd, raised),
        own.usd + sum(run["today"] for run in runs),
        sum(max(0, run["unspent"]) for run in runs if run["status"] in LIVE),
    )
