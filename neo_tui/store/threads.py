"""Use the database from an event loop, for work that also waits on git or on a process."""

import asyncio
from collections.abc import Callable
from contextlib import closing
from typing import TypeVar

from neo_tui.store.database import Database, connect

T = TypeVar("T")


async def run_in_db_thread(work: Callable[[Database], T]) -> T:
    """Run `work` in a thread with its own connection, since threads cannot share one."""

    def perform() -> T:
        with closing(connect()) as db:
            return work(db)

    return await asyncio.to_thread(perform)
