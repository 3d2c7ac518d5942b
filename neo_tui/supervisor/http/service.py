"""Run the HTTP server, if the user has enabled it."""

import asyncio

from neo_tui.config.layers import user_settings
from neo_tui.supervisor.context import DaemonContext
from neo_tui.supervisor.http import address


async def serve(context: DaemonContext) -> None:
    address.remove_address()  # what a killed daemon left
    if (settings := user_settings().door).enabled:
        from neo_tui.supervisor.http.server import run_server

        await run_server(context, settings.port)
    await asyncio.Event().wait()
