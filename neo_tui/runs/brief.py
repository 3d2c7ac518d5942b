"""What a worker needs: all that was settled at dispatch, and how far earlier workers have got."""

import json
from pathlib import Path
from typing import Any

import msgspec

from neo_tui.config.paths import data_dir
from neo_tui.config.settings import Settings
from neo_tui.journal.entries import Origin, masked
from neo_tui.role.definitions import Role
from neo_tui.runs.clone.start import Start
from neo_tui.runs.order import Order
from neo_tui.runs.pipeline.definition import Blueprint
from neo_tui.store.database import Database


class Brief(msgspec.Struct, frozen=True):
    """From the source repository. Nothing in the clone, which the agent writes, can change it."""

    order: Order
    role: Role
    start: Start
    settings: Settings
    subfolder: str  # that it was dispatched from
    blueprint: Blueprint | None = None  # a pipeline's

    @property
    def clone_folder(self) -> Path:
        return data_dir().resolve() / "clones" / self.start.run_id


class Progress(msgspec.Struct, frozen=True):
    budget_usd: float
    minutes: float
    is_set_up: bool = False
    claim: dict[str, Any] | None = None  # what the agent gave `finish`, not yet checked
    failed_rounds: int = 0  # of checks
    feedback: str = ""  # why its last claim did not stand


def save_brief(db: Database, brief: Brief, progress: Progress) -> None:
    values = (brief.start.run_id, _encoded(brief), _encoded(progress))
    db.execute("INSERT INTO briefs VALUES (?, ?, ?)", values)


def read_brief(db: Database, id: str) -> Brief:
    (text,) = db.execute("SELECT brief FROM briefs WHERE run_id = ?", (id,)).fetchone()
    return msgspec.convert(json.loads(text), Brief)


def read_progress(db: Database, id: str) -> Progress:
    (text,) = db.execute("SELECT progress FROM briefs WHERE run_id = ?", (id,)).fetchone()
    return msgspec.convert(json.loads(text), Progress)


def advance(db: Database, id: str, **changes: object) -> None:
    progress = msgspec.structs.replace(
        read_progress(db, id), **masked(db, Origin(run_id=id), changes)
    )
    db.execute("UPDATE briefs SET progress = ? WHERE run_id = ?", (_encoded(progress), id))


def _encoded(value: msgspec.Struct) -> str:
    """Not msgspec's encoder, which refuses a path that is not UTF-8."""
    return json.dumps(msgspec.to_builtins(value))
