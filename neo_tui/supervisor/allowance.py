"""What a supervisor has left of its daily cap to plan with. `journal/ledger.py` enforces it."""

from typing import NamedTuple

from neo_tui.journal.ledger import KEPT_FOR_TURNS, supervisor_cap
from neo_tui.journal.spending import midnight as midnight
from neo_tui.journal.spending import supervised_usd, supervisor_of
from neo_tui.runs.records import LIVE
from neo_tui.store.database import Database
from neo_tui.supervisor.names import agent_of
from neo_tui.supervisor.records import Supervisor

_UNSPENT = f"""
SELECT id, max(0, json_extract(progress, '$.budget_usd') - cost_usd)
FROM runs JOIN briefs ON run_id = id WHERE chat_id = ? AND status IN {LIVE}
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


def allowance_of(db: Database, supervisor: Supervisor) -> Allowance:
    agent = agent_of(supervisor.name)
    runs = db.execute(_UNSPENT, (agent,)).fetchall()
    held = sum(unspent for id, unspent in runs if supervisor_of(db, agent, id))
    return Allowance(supervisor_cap(db, agent), supervised_usd(db, agent), held)
