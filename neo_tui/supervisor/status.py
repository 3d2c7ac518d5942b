"""Report on a supervisor, without a model: its status, its daily budget, and the briefing."""

from collections import Counter
from functools import partial
from pathlib import Path
from typing import NamedTuple

from neo_tui.config.format import (
    format_local_time,
    format_section,
    format_usd,
    iso_time,
    one_line,
    pluralize,
)
from neo_tui.journal import entries as journal
from neo_tui.journal.decisions import Decision, list_decisions
from neo_tui.journal.ledger import SUPERVISOR_RESERVE, supervisor_cap
from neo_tui.journal.spending import journaled_cost, paying_supervisor, supervisor_spent_usd
from neo_tui.runs.store import (
    LIVE,
    Run,
    count_unverified,
    find_run,
    list_live_runs,
    list_runs,
    read_statuses,
    reap_dead_workers,
    unspent_usd,
)
from neo_tui.store.database import Database
from neo_tui.supervisor.inbox import NOTICE
from neo_tui.supervisor.messages import USER_MESSAGE, read_messages
from neo_tui.supervisor.schedules import Schedule, list_schedules, next_schedule
from neo_tui.supervisor.store import Supervisor, supervisor_agent_name

DAY = 86_400
MAX_LISTED = 10
_STOPS = ("run.completed", "run.failed", "run.interrupted")
_PROBLEMS = ("schedule.failed", "supervisor.fault", "supervisor.failed", "budget.alert")


class DailyBudget(NamedTuple):
    cap_usd: float
    spent_usd: float
    held_usd: float  # what its runs under way may still spend

    @property
    def left_usd(self) -> float:
        return self.cap_usd - self.spent_usd - self.held_usd

    @property
    def for_runs_usd(self) -> float:
        return self.left_usd - self.cap_usd * SUPERVISOR_RESERVE


def read_daily_budget(db: Database, name: str) -> DailyBudget:
    agent = supervisor_agent_name(name)
    paid_for = [run for run in list_live_runs(db, agent) if paying_supervisor(db, agent, run.id)]
    held = sum(unspent_usd(db, run) for run in paid_for)
    return DailyBudget(supervisor_cap(db, agent), supervisor_spent_usd(db, agent), held)


class SupervisorStatus(NamedTuple):
    supervisor: Supervisor
    state: str  # stopped, thinking, stuck, working or idle
    budget: DailyBudget
    runs: list[Run]  # under way, oldest first
    decisions: list[Decision]  # all pending ones, not only this supervisor's
    unread: list[str]  # messages that it has not yet taken up
    next_schedule: Schedule | None

    @property
    def spending(self) -> str:
        return f"{format_usd(self.budget.spent_usd)} of {format_usd(self.budget.cap_usd)} today"

    def as_json(self) -> dict[str, object]:
        supervisor, is_running = self.supervisor, self.state != "stopped"
        return {
            "name": supervisor.name,
            "running": is_running,
            "state": self.state,
            "pid": supervisor.pid if is_running else None,
            "started_at": iso_time(supervisor.started_at),
            "cwd": supervisor.folder,
            "session_id": supervisor.session_id,
            "error": supervisor.trouble or None,
            "cost_usd": round(self.budget.spent_usd, 6),
            "cap_usd": self.budget.cap_usd,
            "runs": [run.id for run in self.runs],
            "decisions": [each.id for each in self.decisions],
            "unread_messages": len(self.unread),
            "next_schedule": self.next_schedule and self.next_schedule.as_json(),
        }


def read_supervisor_status(db: Database, supervisor: Supervisor) -> SupervisorStatus:
    reap_dead_workers(db)
    runs = list_live_runs(db, supervisor_agent_name(supervisor.name))
    states = {
        "stopped": not supervisor.is_running,
        "thinking": supervisor.thinking_since,
        "stuck": supervisor.trouble,
        "working": runs,
    }
    unread = read_messages(db, supervisor.name, (USER_MESSAGE,), supervisor.heard)
    return SupervisorStatus(
        supervisor,
        next((state for state, holds in states.items() if holds), "idle"),
        read_daily_budget(db, supervisor.name),
        runs,
        list_decisions(db, pending=True),
        [each.data["words"] for each in unread],
        next_schedule(db),
    )


class Briefing(NamedTuple):
    headline: str
    markdown: str


def build_briefing(db: Database, since: float, now: float) -> Briefing:
    """Summarise what happened between two times, from the journal."""
    live, after = list_runs(db, statuses=LIVE), journal.last_id_before(db, since)
    entries = journal.read(db, after=after, only=_STOPS + _PROBLEMS, since=since, until=now)
    statuses = read_statuses(db, (each.run_id for each in entries if each.type in _STOPS))
    done = [id for id, status in statuses.items() if status == "completed"]
    failed = [id for id, status in statuses.items() if status in ("failed", "interrupted")]
    unverified = count_unverified(db, done)
    # A problem that recurs is listed where it last happened.
    latest_first = Counter(each.text for each in reversed(entries) if each.type in _PROBLEMS)
    problems = list(reversed(latest_first.items()))
    asked = [each for each in list_decisions(db, pending=True) if each.type != NOTICE]
    coming = [
        f"{each.name}, {format_local_time(each.next_at)}"
        for each in list_schedules(db)
        if each.job and not each.paused and each.next_at and each.next_at < now + DAY
    ]

    def runs(ids: list[str]) -> list[str]:
        return [_describe_run(find_run(db, id)) for id in ids[:MAX_LISTED]]

    counts = [
        f"{pluralize(len(done), 'run')} completed" if done else "",
        f"{unverified:,} not verified" if unverified else "",
        f"{pluralize(len(failed), 'run')} failed" if failed else "",
        f"{pluralize(len(asked), 'decision')} for you" if asked else "",
        pluralize(len(problems), "problem") if problems else "",
        f"{pluralize(len(live), 'run')} under way" if live else "",
    ]
    cost = journaled_cost(db, after, since, now)
    headline = f"{', '.join(filter(None, counts)) or 'All quiet'}, {cost} spent"
    section = partial(format_section, most=MAX_LISTED)
    sections = [
        f"Since {format_local_time(since)}: {headline[0].lower()}{headline[1:]}.",
        section("Needs you", [f"{each.id} {each.question}" for each in asked]),
        section("Failed", runs(failed), count=len(failed)),
        section("Completed", runs(done), count=len(done)),
        section("Under way", list(map(_describe_run, live))),
        section("Problems", [f"{text} ({n} times)" if n > 1 else text for text, n in problems]),
        section("Coming up", coming),
    ]
    return Briefing(headline, "\n\n".join(filter(None, sections)))


def _describe_run(run: Run) -> str:
    result = run.result or {}
    facts = [
        f"{run.id} {run.agent} in {Path(run.cwd).name}: {run.title}",
        run.verification,
        one_line(run.error or result.get("summary") or run.step, 160),
    ]
    if findings := result.get("findings"):
        facts.append(pluralize(len(findings), "finding"))
    if commits := result.get("commits"):
        facts.append(f"{pluralize(len(commits), 'commit')} on {run.branch}")
    return " · ".join(filter(None, facts))
