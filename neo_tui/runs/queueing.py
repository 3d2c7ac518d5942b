"""Save a run that is known to be sound, and start its worker."""

import json
import time
from contextlib import closing

from neo_tui.config.wording import one_line
from neo_tui.runs.brief import Brief, Progress, save_brief
from neo_tui.runs.order import Order as Order
from neo_tui.runs.records import set_status
from neo_tui.runs.seal import narrowed
from neo_tui.runs.spawn import claim_run, spawn_worker
from neo_tui.store.database import Database, transaction

TITLE_LENGTH = 80


def queue(db: Database, brief: Brief, title: str, repository: int, cwd: str) -> None:
    brief = narrowed(brief)
    with closing(claim_run(brief.start.run_id)) as lock:
        _save(db, brief, one_line(title, TITLE_LENGTH), repository, cwd)
        spawn_worker(db, brief.start.run_id, lock)


def _save(db: Database, brief: Brief, title: str, repository: int, cwd: str) -> None:
    order, limits, id = brief.order, brief.settings.runs, brief.start.run_id
    columns = {
        "id": id,
        "agent": brief.role.name,
        "status": "queued",
        "title": title,
        "branch": None if brief.role.read_only else brief.start.branch,
        "base": brief.start.base,
        "repository_id": repository,
        "cwd": cwd,
        "priority": order.priority,
        "max_total": limits.max_total,
        "max_per_repo": limits.max_per_repo,
        "meta_json": json.dumps(order.meta),
        "chat_id": order.chat_id,
        "parent_id": order.parent_id,
        "is_pipeline": brief.blueprint is not None,
        "created_at": time.time(),
    }
    budget = brief.settings.budget.run_usd if order.budget_usd is None else order.budget_usd
    with transaction(db):
        marks = ", ".join("?" * len(columns))
        db.execute(f"INSERT INTO runs ({', '.join(columns)}) VALUES ({marks})", [*columns.values()])
        save_brief(db, brief, Progress(budget, limits.max_minutes))
        set_status(db, id, "queued")
