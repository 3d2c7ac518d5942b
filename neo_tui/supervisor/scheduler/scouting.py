"""The service that runs the scout agent in each repository when neo is idle."""

import asyncio
import time
from pathlib import Path
from typing import NoReturn

from neo_tui.config.errors import NeoError
from neo_tui.config.layers import user_settings
from neo_tui.config.paths import Project
from neo_tui.config.settings import Settings
from neo_tui.journal.decisions import list_decisions
from neo_tui.runs.order import Order
from neo_tui.runs.store import FINDING_DECISION, list_runs
from neo_tui.store.repositories import listed_repositories, repository_id
from neo_tui.supervisor.briefing import DAY
from neo_tui.supervisor.context import DaemonContext

MAX_SLEEP = 60.0  # seconds
GOAL = "Survey this repository for the faults most worth mending."


async def serve(context: DaemonContext) -> NoReturn:
    while True:
        await scout_if_due(context, settings := user_settings(), time.time())
        await asyncio.sleep(min(MAX_SLEEP, settings.supervisor.idle_minutes * 60))


async def scout_if_due(context: DaemonContext, settings: Settings, now: float) -> None:
    """Start at most one scout, since the next must wait until neo is idle again."""
    own = settings.supervisor
    if not (
        own.scout and _is_idle(context, now - own.idle_minutes * 60) and context.has_spare_budget()
    ):
        return
    for folder in filter(Path.is_dir, listed_repositories(context.db)):
        try:
            if await _start_scout(context, Project.at(folder), now):
                return
        except NeoError as error:
            context.note("supervisor.failed", f"No scout could start in {folder}. {error}")


def _is_idle(context: DaemonContext, since: float) -> bool:
    record = context.record()
    last_request = "SELECT at FROM journal WHERE type = 'cost' OR at < ? ORDER BY id DESC LIMIT 1"
    (at,) = context.db.execute(last_request, (since,)).fetchone() or (0,)
    is_quiet = max(at, record.started_at) < since and not record.thinking_since
    return is_quiet and not list_runs(context.db, statuses=("queued", "running"))


async def _start_scout(context: DaemonContext, project: Project, now: float) -> bool:
    """Start a scout once a day, if the repository has new commits and no unanswered finding."""
    from neo_tui.repo.git import Git
    from neo_tui.safety.trust import load_trusted_config

    db, id = context.db, repository_id(context.db, project)
    findings = list_decisions(db, type=FINDING_DECISION, pending=True)
    last = db.execute("SELECT at, head FROM scouted WHERE repository_id = ?", (id,)).fetchone()
    at, scouted = last or (0, "")
    if not project.git_dir or at > now - DAY or any(each.repository_id == id for each in findings):
        return False
    db.execute("REPLACE INTO scouted VALUES (?, ?, ?)", (id, now, scouted))
    (head,) = await asyncio.to_thread(Git(project.root).lines, "rev-parse", "HEAD")
    if head == scouted:
        return False
    order = Order("scout", GOAL, priority="low", meta={"scout": True}, sealed=True)
    await context.dispatch(
        project, context.fit_to_budget(order, load_trusted_config(project).settings)
    )
    db.execute("UPDATE scouted SET head = ? WHERE repository_id = ?", (head, id))
    return True
