"""Record which node has each run's clone. It imports little, since the runs board loads it."""

from typing import NamedTuple

from neo_tui.store.database import Database


class Placement(NamedTuple):
    node_id: str
    node: str  # its name
    folder: str  # of the clone, on the node
    mark: str  # which tells this clone from one that the run left there earlier


def find_placement(db: Database, id: str) -> Placement | None:
    """Return where a run's clone is, or None once its work is fetched and it is removed."""
    row = db.execute(
        "SELECT node_id, node, folder, mark FROM placements JOIN runs ON id = run_id WHERE id = ?",
        (id,),
    ).fetchone()
    return Placement(*row) if row else None


def set_placement(db: Database, id: str, placement: Placement) -> None:
    node_id, node, folder, mark = placement
    db.execute("REPLACE INTO placements VALUES (?, ?, ?, ?)", (id, node_id, folder, mark))
    db.execute("UPDATE runs SET node = ? WHERE id = ?", (node, id))


def drop_placement(db: Database, id: str) -> None:
    db.execute("DELETE FROM placements WHERE run_id = ?", (id,))


def list_live_runs_by_node(db: Database) -> dict[str, list[str]]:
    """The runs that have a worker, by their node's id."""
    found: dict[str, list[str]] = {}
    query = "SELECT node_id, id FROM placements JOIN runs ON id = run_id WHERE pid ORDER BY id"
    for node_id, id in db.execute(query):
        found.setdefault(node_id, []).append(id)
    return found
