"""Run daemons in the test's own process, each with only the service under test."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, closing
from pathlib import Path
from unittest.mock import patch

from neo_tui.config.paths import Project
from neo_tui.store.database import connect
from neo_tui.supervisor import context, daemon


@asynccontextmanager
async def local_daemons(
    service: context.DaemonService, folder: Path
) -> AsyncIterator[Callable[..., asyncio.Task]]:
    """Yield a function that starts a daemon. All are cancelled on exit."""
    tasks = []

    async def host(name: str) -> None:
        with closing(connect()) as db:
            await daemon.serve(context.DaemonContext(db, name, Project.at(folder)), [service])

    def start(name: str = "default") -> asyncio.Task:
        tasks.append(asyncio.create_task(host(name)))
        return tasks[-1]

    with (
        patch.object(context, "POLL_SECONDS", 0.01),
        patch.object(context, "TAKEOVER_SECONDS", 0.02),
    ):
        try:
            yield start
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)
