"""A run's process. Until it has a slot it loads next to nothing, since many may be queued."""

import gc
import os
import sqlite3
import sys
import time
from contextlib import closing

from neo_tui.config.errors import NeoError
from neo_tui.runs.admission import POLL_SECONDS, take_slot
from neo_tui.runs.records import find_run, lock_name, set_status, update, wanted_of
from neo_tui.store.database import Database, connect, describe, transaction
from neo_tui.store.locks import Lock


def main(id: str, descriptor: int) -> None:
    with closing(Lock.inherited(lock_name(id), descriptor)), closing(connect()) as db:
        update(db, id, pid=os.getpid())
        try:
            _work(db, id)
        except Exception as error:
            with transaction(db):
                set_status(db, id, wanted_of(db, id) or "failed", _reason(error))


def _reason(error: Exception) -> str:
    if isinstance(error, sqlite3.Error):
        return describe(error)
    return str(error) if isinstance(error, NeoError) else f"A fault in neo: {error!r}"


def _work(db: Database, id: str) -> None:
    if find_run(db, id).is_pipeline:  # It holds no slot: its steps take their own.
        from neo_tui.runs.pipeline.conductor import conduct

        return conduct(db, id)
    while not (wanted_of(db, id) or take_slot(db, id)):
        time.sleep(POLL_SECONDS)
    from neo_tui.runs.shift import work_a_shift

    work_a_shift(db, id)


if __name__ == "__main__":
    gc.set_threshold(50_000)  # Imports make many objects and no garbage.
    main(sys.argv[1], int(sys.argv[2]))
    os._exit(0)  # All is saved. A thread that is still importing must not hold the process.
