"""How a supervisor stands now, for `neo supervisor status` and the live view."""

from typing import NamedTuple

from neo_tui.config.wording import dollars, timestamp
from neo_tui.journal.decisions import Decision, list_decisions
from neo_tui.runs.records import LIVE, Run, list_runs
from neo_tui.store.database import Database
from neo_tui.supervisor.allowance import Allowance, allowance_of
from neo_tui.supervisor.mail import MESSAGE, letters
from neo_tui.supervisor.names import agent_of
from neo_tui.supervisor.records import Supervisor
from neo_tui.supervisor.schedules import Schedule, next_schedule


class Overview(NamedTuple):
    supervisor: Supervisor
    state: str  # stopped, thinking, stuck, working or idle
    allowance: Allowance
    runs: list[Run]  # under way, oldest first
    decisions: list[Decision]  # all that await the person, since it is where they look
    unread: list[str]  # messages that it has not yet taken up
    next_schedule: Schedule | None

    @property
    def spending(self) -> str:
        return f"{dollars(self.allowance.spent_usd)} of {dollars(self.allowance.cap_usd)} today"

    def as_json(self) -> dict[str, object]:
        it, is_running = self.supervisor, self.state != "stopped"
        return {
            "name": it.name,
            "running": is_running,
            "state": self.state,
            "pid": it.pid if is_running else None,
            "started_at": timestamp(it.started_at),
            "cwd": it.folder,
            "session_id": it.session_id,
            "error": it.trouble or None,
            "cost_usd": round(self.allowance.spent_usd, 6),
            "cap_usd": self.allowance.cap_usd,
            "runs": [run.id for run in self.runs],
            "decisions": [each.id for each in self.decisions],
            "unread_messages": len(self.unread),
            "next_schedule": self.next_schedule and self.next_schedule.as_json(),
        }


def overview_of(db: Database, it: Supervisor) -> Overview:
    live = reversed(list_runs(db, statuses=LIVE))
    runs = [run for run in live if run.chat_id == agent_of(it.name) and not run.parent_id]
    states = {
        "stopped": not it.is_running,
        "thinking": it.thinking_since,
        "stuck": it.trouble,
        "working": runs,
    }
    return Overview(
        it,
        next((state for state, holds in states.items() if holds), "idle"),
        allowance_of(db, it),
        runs,
        list_decisions(db, pending=True),
        [each.data["words"] for each in letters(db, it.name, (MESSAGE,), it.heard)],
        next_schedule(db),
    )
