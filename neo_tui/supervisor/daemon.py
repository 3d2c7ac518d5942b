"""The supervisor's process: a few duties, side by side."""

import asyncio
from collections.abc import Sequence

from neo_tui.supervisor.station import Duty, Station, keep

DUTIES: tuple[Duty, ...] = ()


async def serve(station: Station, duties: Sequence[Duty] = DUTIES) -> None:
    """Until it is cancelled."""
    async with asyncio.TaskGroup() as group:
        for duty in (Duty("pulse", lambda _: station.pulse.beat()), *duties):
            group.create_task(keep(duty, station))
