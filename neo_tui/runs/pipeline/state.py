"""Identify each step of a running pipeline by its path, and store its state and output."""

import json
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from neo_tui.journal.entries import Origin, mask_for_origin
from neo_tui.runs.pipeline.definition import PipelineStep
from neo_tui.store.database import Database

StepOutput = dict[str, Any]


class StepStore:
    """The saved state of a pipeline's steps, each keyed by its path, as in `build/2/develop`."""

    def __init__(self, db: Database, id: str) -> None:
        self._db, self._id = db, id

    def __len__(self) -> int:
        query = "SELECT count(*) FROM steps WHERE run_id = ?"
        return int(self._db.execute(query, (self._id,)).fetchone()[0])

    def begin(self, key: str, handle: str) -> None:
        """Record that a step has begun.

        `handle` is the id of the run or decision that it awaits.
        """
        values = (self._id, key, handle)
        self._db.execute("INSERT OR REPLACE INTO steps VALUES (?, ?, ?, NULL)", values)

    def end(self, key: str, value: StepOutput) -> None:
        self._db.execute(
            "INSERT INTO steps VALUES (?, ?, NULL, ?)"
            " ON CONFLICT (run_id, key) DO UPDATE SET value = excluded.value",
            (self._id, key, json.dumps(mask_for_origin(self._db, Origin(run_id=self._id), value))),
        )

    def forget(self, key: str) -> None:
        """Delete a step's state, so that it starts afresh when the pipeline is resumed."""
        self._db.execute("DELETE FROM steps WHERE run_id = ? AND key = ?", (self._id, key))

    def handle(self, key: str) -> str | None:
        return self._column("handle", key)

    def value(self, key: str) -> StepOutput | None:
        return json.loads(text) if (text := self._column("value", key)) else None

    def runs(self) -> dict[str, str]:
        """The id of each step's run, by its key."""
        query = "SELECT key, handle FROM steps JOIN runs ON runs.id = handle WHERE run_id = ?"
        return dict(self._db.execute(query, (self._id,)).fetchall())

    def unfinished(self) -> set[str]:
        query = "SELECT handle FROM steps WHERE run_id = ? AND value IS NULL"
        return {handle for (handle,) in self._db.execute(query, (self._id,))}

    def _column(self, name: str, key: str) -> str | None:
        query = f"SELECT {name} FROM steps WHERE run_id = ? AND key = ?"
        row = self._db.execute(query, (self._id, key)).fetchone()
        return row[0] if row else None


class StepPath(Struct, frozen=True):
    key: str = ""  # as in `build/2/develop`
    order: tuple[int, ...] = ()  # on the checklist
    title: str = ""
    item_titles: tuple[str, ...] = ()  # the titles of the items that it is for
    round: int = 1
    read_only: bool = False
    budget: float | None = None

    def child(self, name: str | int, position: int) -> "StepPath":
        key = f"{self.key}/{name}".removeprefix("/")
        return replace(self, key=key, order=(*self.order, position))

    def with_title(self, title: str) -> "StepPath":
        words = " · ".join(dict.fromkeys(filter(None, [*self.item_titles, title])))
        return replace(self, title=f"{words} (round {self.round})" if self.round > 1 else words)

    def with_limits(self, step: PipelineStep) -> "StepPath":
        budgets = [usd for usd in (self.budget, step.budget) if usd is not None]
        read_only = self.read_only or bool(step.read_only)
        return replace(self, read_only=read_only, budget=min(budgets, default=None))
