"""Start a run. All that can be wrong with an order is found here, before anything is queued."""

import json
import os
import re
import time
import unicodedata
from collections.abc import Callable, Iterator
from contextlib import closing
from typing import TYPE_CHECKING, NamedTuple

from msgspec.structs import replace

from neo_tui.agent.messages import Prompt, Reply, well_formed
from neo_tui.config.errors import UsageError
from neo_tui.config.layers import Config
from neo_tui.config.paths import Place
from neo_tui.config.wording import one_line
from neo_tui.repo.github.repository import find_repository
from neo_tui.role.definitions import Role
from neo_tui.runs.brief import Brief, Progress, save_brief
from neo_tui.runs.clone.start import resolve_start
from neo_tui.runs.clone.uncommitted import left_behind
from neo_tui.runs.order import Order as Order
from neo_tui.runs.pipeline.definition import Blueprint
from neo_tui.runs.pipeline.library import Library
from neo_tui.runs.proposal import propose_once
from neo_tui.runs.records import LIVE, Run, find_run, list_runs, set_status
from neo_tui.runs.seal import sealed_role, sealed_settings
from neo_tui.runs.spawn import claim_run, require_model, spawn_worker
from neo_tui.safety.masking import Masker
from neo_tui.safety.trust import load_trusted_config
from neo_tui.store.database import Database, transaction
from neo_tui.store.repositories import repository_id, set_listed, storable

if TYPE_CHECKING:
    from neo_tui.session.log import Log

TITLE_LENGTH = 80
SLUG_WORDS = 5
CONVERSATION_CHARACTERS = 30_000


class Dispatched(NamedTuple):
    run: Run
    notes: list[str]  # for the person, such as what stayed behind


def dispatch(
    db: Database, place: Place, order: Order, started: Callable[[Run], object] = lambda _: None
) -> Dispatched:
    """`started` hears of the run at once, since the notes take a look at every file."""
    config = load_trusted_config(place, {"model": order.model})
    library, blueprint = Library(place), None
    if isinstance(role := library.startable(order.agent), Blueprint):
        from neo_tui.runs.pipeline.opening import open_pipeline

        blueprint, order = open_pipeline(place, library.roles, role, order)
        role = blueprint.as_role
    _require_fit(order, role, blueprint)
    if order.branch and not role.read_only:
        _require_free(db, place, order.branch)
    for each in blueprint.roles.values() if blueprint else [role]:
        require_model(config.settings, each.model)
    if order.git_strategy in ("pr", "merge"):
        find_repository(place.root)  # A missing gh or login is found before anything is spent.
    id = os.urandom(4).hex()
    # The title becomes a commit's message, and the slug a branch's name. Both may be pushed.
    public = Masker(place).mask(well_formed(order.goal))
    branch = f"neo/{_slug(public)}-{id}" if order.branch is None else order.branch
    start = resolve_start(
        place.cwd,
        id,
        branch,
        writes=not role.read_only,
        with_changes=order.with_changes,
        at=order.at,
    )
    subfolder = str(place.cwd.relative_to(place.root))
    queue(
        db,
        Brief(order, role, start, config.settings, subfolder, blueprint),
        public,
        repository_id(db, place),
        storable(place.cwd),
    )
    set_listed(db, place.repository, True)
    started(run := find_run(db, id))
    notes = [*library.roles.problems, *start.notes, *_notes(db, run, order, config)]
    return Dispatched(run, list(filter(None, notes)))


def recent_conversation(log: "Log") -> str:
    """What the person typed and the model said lately, so that a goal can refer to it."""
    from neo_tui.session.timeline import live_entries

    parts = []
    for entry in live_entries(log, [Prompt, Reply]):
        if isinstance(entry, Prompt) and entry.typed:
            parts.append(f"User: {entry.typed}")
        elif isinstance(entry, Reply) and entry.text:
            parts.append(f"Assistant: {entry.text}")
    return "\n\n".join(parts)[-CONVERSATION_CHARACTERS:]


def _require_free(db: Database, place: Place, branch: str) -> None:
    for run in list_runs(db, place, LIVE, steps=True):
        if run.branch == branch:
            raise UsageError(
                f"Run {run.parent_id or run.id} is writing to {branch}. Wait for it, or nudge it."
            )


def _require_fit(order: Order, role: Role, blueprint: Blueprint | None) -> None:
    if not order.goal.strip():
        raise UsageError(f"{role.name} needs a prompt: say what it is to do.")
    if order.args and not blueprint:
        raise UsageError(f"{role.name} is an agent, and only a pipeline takes --arg.")
    if role.read_only and order.git_strategy != "local":
        raise UsageError(f"{role.name} is read-only, so it has no branch to push.")
    if order.git_strategy == "merge" and not (blueprint and blueprint.main.merges):
        raise UsageError(f"{role.name} merges nothing: only epic does. Try --git-strategy pr.")


def queue(db: Database, brief: Brief, title: str, repository: int, cwd: str) -> None:
    """Save a run, and start its worker."""
    if brief.order.sealed:
        brief = replace(
            brief, settings=sealed_settings(brief.settings), role=sealed_role(brief.role)
        )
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
        # A setup would run a stranger's code, which an agent that only reads has no need of.
        needs_no_setup = order.sealed and brief.role.read_only and not order.command
        save_brief(db, brief, Progress(budget, limits.max_minutes, needs_no_setup))
        set_status(db, id, "queued")


def _notes(db: Database, run: Run, order: Order, config: Config) -> Iterator[str]:
    if not (order.with_changes or order.at):
        yield left_behind(config.place.root)
    if config.withheld:
        yield f"The run goes without {', '.join(config.withheld)}, until you run `neo trust`."
    if config.settings.runs.setup is None and "runs.setup" not in config.withheld:
        yield propose_once(db, run.repository_id, config.place.root)


def _slug(goal: str) -> str:
    plain = unicodedata.normalize("NFKD", goal[:200]).encode("ascii", "ignore").decode()
    return "-".join(re.findall("[a-z0-9]+", plain.lower())[:SLUG_WORDS])[:40].strip("-") or "run"
