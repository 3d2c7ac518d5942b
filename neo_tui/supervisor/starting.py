"""Start a supervisor's run, so that no crash loses it or starts it twice. Each function blocks."""

from contextlib import closing, suppress
from typing import TYPE_CHECKING

from msgspec.structs import replace

from neo_tui.config.errors import UsageError
from neo_tui.config.paths import Place
from neo_tui.journal import entries as journal
from neo_tui.journal.entries import Origin
from neo_tui.runs import control
from neo_tui.runs.order import Order
from neo_tui.runs.records import Run, find_run
from neo_tui.store.database import Database
from neo_tui.store.locks import Lock

if TYPE_CHECKING:
    from neo_tui.runs.dispatch import Dispatched

PATIENCE = 600  # seconds, for a daemon that is stopping to finish the same start

_OF_OCCASION = (
    "SELECT id FROM runs WHERE chat_id GLOB 'supervisor:*'"
    " AND json_extract(meta_json, '$.occasion') = ?"
)


def start(db: Database, origin: Origin, place: Place, order: Order) -> "Dispatched":
    from neo_tui.runs.dispatch import dispatch

    run, _ = started = dispatch(db, place, replace(order, chat_id=origin.agent))
    text = f"Started {run.id} {run.agent}: {run.title}"
    journal.note(db, origin._replace(run_id=run.id), "supervisor.dispatch", text, **order.meta)
    return started


def start_once(db: Database, origin: Origin, place: Place, order: Order, occasion: str) -> Run:
    """Safe to repeat, since the run is saved with its occasion. So a caller ticks that off last."""
    with closing(Lock(f"start-{occasion}", "Another process is starting it.", PATIENCE)):
        if row := db.execute(_OF_OCCASION, (occasion,)).fetchone():
            run = find_run(db, row["id"])
            return control.resume(db, run.id) if run.status == "interrupted" else run
        return start(
            db, origin, place, replace(order, meta=order.meta | {"occasion": occasion})
        ).run


def run_if_kept(db: Database, id: str | None) -> Run | None:
    """None once it is removed."""
    with suppress(UsageError):
        return find_run(db, id) if id else None
    return None
