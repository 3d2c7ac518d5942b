"""Store a run's spec, which is fixed at dispatch, and the progress of its workers."""

import json
from pathlib import Path
from typing import Any

import msgspec

from neo_tui.config.paths import data_dir
from neo_tui.config.settings import Settings
from neo_tui.journal.entries import Origin, mask_for_origin
from neo_tui.role.definitions import Role
from neo_tui.runs.clone.start import StartPoint
from neo_tui.runs.order import Order
from neo_tui.runs.pipeline.definition import ResolvedPipeline
from neo_tui.store.database import Database


class RunSpec(msgspec.Struct, frozen=True):
    """All that a worker needs to execute a run.

    It comes from the source repository, so nothing that the agent writes in the clone can change
    it.
    """

    order: Order
    role: Role
    start: StartPoint
    settings: Settings
    subfolder: str  # that it was dispatched from
    blueprint: ResolvedPipeline | None = None  # a pipeline's

    @property
    def clone_folder(self) -> Path:
        return data_dir().resolve() / "clones" / self.start.run_id


class RunProgress(msgspec.Struct, frozen=True):
    budget_usd: float
    minutes: float
    is_set_up: bool = False
    claim: dict[str, Any] | None = None  # what the agent gave `finish`, not yet checked
    failed_rounds: int = 0  # of checks
    feedback: str = ""  # why its last result was not accepted


def save_spec(db: Database, spec: RunSpec, progress: RunProgress) -> None:
    values = (spec.start.run_id, _encode(spec), _encode(progress))
    db.execute("INSERT INTO briefs VALUES (?, ?, ?)", values)


def read_spec(db: Database, id: str) -> RunSpec:
    (text,) = db.execute("SELECT brief FROM briefs WHERE run_id = ?", (id,)).fetchone()
    return msgspec.convert(json.loads(text), RunSpec)


def read_progress(db: Database, id: str) -> RunProgress:
    (text,) = db.execute("SELECT progress FROM briefs WHERE run_id = ?", (id,)).fetchone()
    return msgspec.convert(json.loads(text), RunProgress)


def update_progress(db: Database, id: str, **changes: object) -> None:
    progress = msgspec.structs.replace(
        read_progress(db, id), **mask_for_origin(db, Origin(run_id=id), changes)
    )
    db.execute("UPDATE briefs SET progress = ? WHERE run_id = ?", (_encode(progress), id))


def _encode(value: msgspec.Struct) -> str:
    """Encode with `json`, since msgspec's encoder refuses a path that is not UTF-8."""
    return json.dumps(msgspec.to_builtins(value))
