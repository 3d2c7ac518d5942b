"""How far a pipeline has got: for each step, what is doing it, and once it has ended, its value."""

import json
from typing import Any

from neo_tui.journal.entries import Origin, masked
from neo_tui.store.database import Database

Value = dict[str, Any]


class Marks:
    """A step's key is its place in the pipeline, as in `build/2/develop`."""

    def __init__(self, db: Database, id: str) -> None:
        self._db, self._id = db, id

    def __len__(self) -> int:
        query = "SELECT count(*) FROM steps WHERE run_id = ?"
        return int(self._db.execute(query, (self._id,)).fetchone()[0])

    def begin(self, key: str, handle: str) -> None:
        """`handle` is the id of the run or the decision that the step waits for."""
        values = (self._id, key, handle)
        self._db.execute("INSERT OR REPLACE INTO steps VALUES (?, ?, ?, NULL)", values)

    def end(self, key: str, value: Value) -> None:
        self._db.execute(
            "INSERT INTO steps VALUES (?, ?, NULL, ?)"
            " ON CONFLICT (run_id, key) DO UPDATE SET value = excluded.value",
            (self._id, key, json.dumps(masked(self._db, Origin(run_id=self._id), value))),
        )

    def forget(self, key: str) -> None:
        """So that the step starts afresh when the pipeline is resumed."""
        self._db.execute("DELETE FROM steps WHERE run_id = ? AND key = ?", (self._id, key))

    def handle(self, key: str) -> str | None:
        return self._column("handle", key)

    def value(self, key: str) -> Value | None:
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
