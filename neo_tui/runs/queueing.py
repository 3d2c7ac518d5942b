"""Save a run that is known to be sound, and start its worker."""

import json
import time
from contextlib import closing

from msgspec.structs import asdict, replace

from neo_tui.config.errors import UsageError
from neo_tui.config.services import SERVICES
from neo_tui.config.settings import Settings
from neo_tui.config.wording import one_line
from neo_tui.runs.brief import Brief, Progress, save_brief
from neo_tui.runs.order import Order as Order
from neo_tui.runs.pipeline.definition import Step
from neo_tui.runs.records import set_status
from neo_tui.runs.seal import narrowed
from neo_tui.runs.spawn import claim_run, spawn_worker
from neo_tui.safety.masking import Masker, masker_at
from neo_tui.safety.server_entries import fault_of
from neo_tui.store.database import Database, transaction

TITLE_LENGTH = 80


def queue(db: Database, brief: Brief, title: str, repository: int, cwd: str) -> None:
    masker = masker_at(cwd)
    brief, title = _without_secrets(masker, narrowed(brief)), masker.mask(title)
    with closing(claim_run(brief.start.run_id)) as lock:
        _save(db, brief, one_line(title, TITLE_LENGTH), repository, cwd)
        spawn_worker(db, brief.start.run_id, lock)


def masked_order(masker: Masker, order: Order) -> Order:
    """Mask an order's words. What is run as it stands would break, so a secret there is refused."""
    masker.refuse_secrets(order.checks, "A check")
    masker.refuse_secrets(order.command, "The step's command")
    masker.refuse_secrets(order.branch, "The branch's name")
    for name, text in order.args.items():
        masker.refuse_secrets({name: text}, f"The argument {name}")
    return masker.mask_all(order)


def _without_secrets(masker: Masker, brief: Brief) -> Brief:
    """A brief holds a copy of the settings, the agent and the pipeline."""
    for pipeline in brief.blueprint.pipelines.values() if brief.blueprint else ():
        _refuse_in_steps(masker, pipeline.steps)
    return replace(
        brief,
        order=masked_order(masker, brief.order),
        settings=_checked_settings(masker, brief.settings),
        role=masker.mask_all(brief.role),
        blueprint=masker.mask_all(brief.blueprint),
    )


def _refuse_in_steps(masker: Masker, steps: dict[str, Step]) -> None:
    for name, step in steps.items():
        masker.refuse_secrets((step.run, step.checks, step.env), f"The pipeline's step {name}")
        _refuse_in_steps(masker, step.steps)


def _checked_settings(masker: Masker, settings: Settings) -> Settings:
    if masker.holds_secret(settings.base_url):
        raise UsageError(
            "The setting `base_url` holds a secret, and a run saves its settings. "
            f"Move the address to the variable {SERVICES[settings.provider].url_variable}."
        )
    # A server whose entry spells out a secret is off anyway.
    servers = {name: each for name, each in settings.mcp.items() if not fault_of(name, each)}
    settings = replace(settings, mcp=servers, phases={})  # Only a chat has phases.
    for name, value in asdict(settings).items():
        masker.refuse_secrets(value, f"The setting `{name}`")
    return settings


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
