"""Record the cost of each request, and report the totals by day, agent, model and repository."""

import datetime
import time
from pathlib import Path
from typing import Literal, NamedTuple, get_args

from msgspec import Struct

from neo_tui.config.format import format_cost, format_usd
from neo_tui.config.paths import Project, abbreviate
from neo_tui.config.times import parse_time
from neo_tui.journal.entries import Origin, last_id_before, write
from neo_tui.store.database import Database
from neo_tui.store.repositories import repository_condition

Grouping = Literal["agent", "model", "repository"]
_COLUMNS = {"agent": "agent", "model": "model", "repository": "path"}

DAY_HEADINGS = ("day", "spent", "read from the cache", "spent on keeping it")

SUPERVISOR_PREFIX = "supervisor:"  # how the agent name of each one starts

# A step is charged like its pipeline. Scheduled runs are the user's, so no supervisor pays.
# The `meta` of a supervisor's run is a `supervisor.context.Trigger`.
_SUPERVISOR_OF_RUN = """
SELECT top.chat_id, json_extract(top.meta_json, '$.past_cap')
FROM runs JOIN runs AS top ON top.id = coalesce(runs.parent_id, runs.id)
WHERE runs.id = ? AND top.chat_id GLOB ? AND json_extract(top.meta_json, '$.schedule') IS NULL
"""
_COSTS_OF_RUNS = """
SELECT total(json_extract(data, '$.usd')) FROM journal
WHERE id > ? AND type = 'cost' AND json_extract(data, '$.supervisor') = ?
"""
_COSTS_BY_DAY = """
SELECT day, total(usd), count(*), count(*) - count(usd),
    total(input + read + written) FILTER (WHERE refresh IS NULL),
    total(read) FILTER (WHERE refresh IS NULL), total(usd) FILTER (WHERE refresh)
FROM (
    SELECT date(at, 'unixepoch', 'localtime') AS day, json_extract(data, '$.usd') AS usd,
        json_extract(data, '$.input') AS input, json_extract(data, '$.cache_read') AS read,
        json_extract(data, '$.cache_write') AS written, json_extract(data, '$.refresh') AS refresh
    FROM journal WHERE id > ? AND type = 'cost' AND at >= ? AND {where}
) GROUP BY day ORDER BY day
"""


class PayingSupervisor(NamedTuple):
    agent: str  # of the supervisor
    may_pass_cap: bool  # The user approved this run, knowing that it could pass the cap.


class CostTotal(NamedTuple):
    usd: float = 0.0
    requests: int = 0
    unpriced: int = 0  # requests to models with no known price

    def __str__(self) -> str:
        return format_cost(self.usd, self.unpriced)


def today() -> str:
    return datetime.date.today().isoformat()


def midnight(days_ahead: int = 0) -> float:
    day = datetime.date.today() + datetime.timedelta(days_ahead)
    return datetime.datetime.combine(day, datetime.time()).timestamp()


def paying_supervisor(
    db: Database, agent: str | None, run_id: str | None
) -> PayingSupervisor | None:
    """Return the supervisor that pays for a request: its own, or one of a run that it chose."""
    if run_id is None:
        if agent and agent.startswith(SUPERVISOR_PREFIX):
            return PayingSupervisor(agent, False)
        return None
    row = db.execute(_SUPERVISOR_OF_RUN, (run_id, f"{SUPERVISOR_PREFIX}*")).fetchone()
    return PayingSupervisor(row[0], bool(row[1])) if row else None


def supervisor_spent_usd(db: Database, agent: str) -> float:
    """Return what a supervisor and its runs have spent today, also runs that were removed since."""
    (runs,) = db.execute(_COSTS_OF_RUNS, (last_id_before(db, midnight()), agent)).fetchone()
    return float(runs + costs_by(db, "agent", today()).get(agent, CostTotal()).usd)


def charge(db: Database, origin: Origin, model: str, usd: float | None, **data: object) -> None:
    """Record the cost of one request. Call this inside a transaction."""
    price = format_cost(usd or 0, usd is None)
    if origin.run_id and (payer := paying_supervisor(db, origin.agent, origin.run_id)):
        data["supervisor"] = payer.agent
    write(db, origin, "cost", f"{price} {model}", usd=usd, model=model, **data)
    db.execute(
        "INSERT INTO spending VALUES (?, ?, ?, ?, ?, 1, ?) ON CONFLICT DO UPDATE"
        " SET usd = usd + excluded.usd, requests = requests + 1,"
        " unpriced = unpriced + excluded.unpriced",
        (today(), origin.repository_id, origin.agent, model, usd or 0, usd is None),
    )


def total_cost(db: Database, day: str | None = None, where: str = "1") -> CostTotal:
    """Return the total cost of one day, or of all time."""
    return costs_by(db, None, day, where)[""]


def journaled_cost(db: Database, after: int, since: float, until: float) -> CostTotal:
    """Return the cost of the requests in a period, which need not be whole days."""
    row = db.execute(
        "SELECT total(usd), count(*), count(*) - count(usd) FROM (SELECT json_extract(data,"
        " '$.usd') AS usd FROM journal WHERE id > ? AND type = 'cost' AND at BETWEEN ? AND ?)",
        (after, since, until),
    ).fetchone()
    return CostTotal(*row)


def has_spent_since(db: Database, moment: float) -> bool:
    """Return whether a model has worked since then. A refresh of the cache is no work."""
    query = (
        "SELECT at FROM journal WHERE (type = 'cost' AND json_extract(data, '$.refresh') IS NULL)"
        " OR at < ? ORDER BY id DESC LIMIT 1"
    )
    row = db.execute(query, (moment,)).fetchone()
    return bool(row and row["at"] >= moment)


def costs_by(
    db: Database, by: Grouping | None, day: str | None = None, where: str = "1"
) -> dict[str, CostTotal]:
    name, grouped = (_COLUMNS[by], "GROUP BY 1 ORDER BY 2 DESC") if by else ("''", "")
    rows = db.execute(
        f"SELECT {name}, total(usd), coalesce(sum(requests), 0), coalesce(sum(unpriced), 0)"
        " FROM spending JOIN repositories ON repositories.id = repository_id"
        f" WHERE {'day = :day' if day else '1'} AND {where} {grouped}",
        {"day": day},
    )
    return {row[0]: CostTotal(*row[1:]) for row in rows}


class DayCost(Struct, frozen=True):
    total: CostTotal = CostTotal()
    cached_share: float = 0  # of the prompts' tokens, apart from those of refreshes
    refresh_usd: float = 0  # of the total, for keeping the prompt cache

    def as_json(self) -> dict[str, object]:
        shares = {"cached_share": self.cached_share, "refresh_usd": self.refresh_usd}
        return self.total._asdict() | shares


def costs_by_day(db: Database, since: float, where: str = "1") -> dict[str, DayCost]:
    rows = db.execute(_COSTS_BY_DAY.format(where=where), (last_id_before(db, since), since))
    return {
        day: DayCost(CostTotal(*total), read / prompt if prompt else 0, refresh_usd)
        for day, *total, prompt, read, refresh_usd in rows
    }


class CostReport(Struct, frozen=True):
    today: CostTotal
    all_time: CostTotal
    days: dict[str, DayCost]
    groups: dict[Grouping, dict[str, tuple[CostTotal, CostTotal]]]  # today's, and of all time

    def rows(self) -> list[tuple[str, str, str]]:
        rows = [("total", str(self.today), str(self.all_time))]
        for by, group in self.groups.items():
            for name, (day, ever) in group.items():
                shown = abbreviate(Path(name)) if by == "repository" else name
                rows.append((f"{by} {shown}", str(day), str(ever)))
        return rows

    def day_rows(self) -> list[tuple[str, str, str, str]]:
        return [
            (day, str(each.total), f"{each.cached_share:.0%}", format_usd(each.refresh_usd))
            for day, each in self.days.items()
        ]

    def as_json(self) -> dict[str, object]:
        def both(day: CostTotal, ever: CostTotal) -> dict[str, object]:
            return {"today": day._asdict(), "all_time": ever._asdict()}

        days = {"by_day": {day: each.as_json() for day, each in self.days.items()}}
        return (
            both(self.today, self.all_time)
            | days
            | {
                f"by_{by}": {name: both(*pair) for name, pair in group.items()}
                for by, group in self.groups.items()
            }
        )


def cost_report(db: Database, project: Project | None = None, since: str = "") -> CostReport:
    """Report today's and all costs, and those of each day from `since`, or of today alone."""
    where, groups = repository_condition(db, project) if project else "1", {}
    for by in get_args(Grouping):
        day, ever = costs_by(db, by, today(), where), costs_by(db, by, None, where)
        groups[by] = {name: (day.get(name, CostTotal()), each) for name, each in ever.items()}
    days = costs_by_day(db, parse_time(since, time.time()) if since else midnight(), where)
    return CostReport(total_cost(db, today(), where), total_cost(db, None, where), days, groups)
