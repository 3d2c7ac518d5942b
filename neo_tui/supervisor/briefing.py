"""Summarise what happened since a given time, from the journal and without a model."""

from collections import Counter
from functools import partial
from pathlib import Path
from typing import NamedTuple

from neo_tui.config.format import (
    format_local_time,
    format_section,
    one_line,
    pluralize,
)
from neo_tui.journal import entries as journal
from neo_tui.journal.decisions import list_decisions
from neo_tui.journal.spending import journaled_cost
from neo_tui.runs.store import LIVE, Run, find_run, list_runs, read_statuses
from neo_tui.store.database import Database
from neo_tui.supervisor.inbox import NOTICE
from neo_tui.supervisor.schedules import list_schedules

DAY = 86_400
MAX_LISTED = 10
_STOPS = ("run.completed", "run.failed", "run.interrupted")
_PROBLEMS = ("schedule.failed", "supervisor.fault", "supervisor.failed", "budget.alert")


class Briefing(NamedTuple):
    headline: str
    markdown: str


def build_briefing(db: Database, since: float, now: float) -> Briefing:
    live, after = list_runs(db, statuses=LIVE), journal.last_id_before(db, since)
    entries = journal.read(db, after=after, only=_STOPS + _PROBLEMS, since=since, until=now)
    statuses = read_statuses(db, (each.run_id for each in entries if each.type in _STOPS))
    done = [id for id, status in statuses.items() if status == "completed"]
    failed = [id for id, status in statuses.items() if status in ("failed", "interrupted")]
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
        one_line(run.error or result.get("summary") or run.step, 160),
    ]
    if findings := result.get("findings"):
        facts.append(pluralize(len(findings), "finding"))
    if commits := result.get("commits"):
        facts.append(f"{pluralize(len(commits), 'commit')} on {run.branch}")
    return " · ".join(filter(None, facts))
