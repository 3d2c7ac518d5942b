"""Keep the door open, if the person wants one."""

import asyncio

from neo_tui.config.layers import user_settings
from neo_tui.supervisor.door import address
from neo_tui.supervisor.station import Station


async def serve(station: Station) -> None:
    address.withdraw()  # what a killed daemon left
    if (settings := user_settings().door).enabled:
        from neo_tui.supervisor.door.server import open_door

        await open_door(station, settings.port)
    await asyncio.Event().wait()
