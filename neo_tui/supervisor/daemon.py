"""The supervisor's process: a few duties, side by side."""

import asyncio
import gc
import signal
import sys
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from neo_tui.config.paths import Place, abbreviate
from neo_tui.providers import lazy_sdk
from neo_tui.store.database import connect
from neo_tui.store.locks import Lock
from neo_tui.supervisor import firing, news, scouting, screening, waking
from neo_tui.supervisor.door import duty as door
from neo_tui.supervisor.names import lock_of
from neo_tui.supervisor.process import STARTED
from neo_tui.supervisor.station import Duty, Station, keep
from neo_tui.supervisor.watches import polling as watches
from neo_tui.supervisor.webhooks import delivery as webhooks

DUTIES = (
    Duty("conversation", waking.serve),
    Duty("news", news.serve),
    Duty("screening", screening.serve),
    Duty("schedules", firing.serve, sole=True),
    Duty("scouting", scouting.serve, sole=True),
    Duty("webhooks", webhooks.serve, sole=True),
    Duty("watches", watches.serve, sole=True),
    Duty("door", door.serve, sole=True),
)


async def serve(station: Station, duties: Sequence[Duty] = DUTIES) -> None:
    """Until it is cancelled."""
    async with asyncio.TaskGroup() as group:
        for duty in (Duty("pulse", lambda _: station.pulse.beat()), *duties):
            group.create_task(keep(duty, station))


def live(name: str, place: Place, model: str | None, lock: Lock) -> None:
    """Until a signal ends it."""
    gc.enable()  # The command line turns it off.
    lazy_sdk.install()
    with closing(lock), closing(connect()) as db:
        station = Station(db, name, place, model)
        asyncio.run(_until_signalled(station))
        station.note("supervisor.stopped", "Stopped. Its runs go on.")


async def _until_signalled(station: Station) -> None:
    serving = asyncio.create_task(serve(station))
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        asyncio.get_running_loop().add_signal_handler(number, serving.cancel)
    station.note(STARTED, f"Started in {abbreviate(station.place.cwd)}.")
    await asyncio.wait([serving])


if __name__ == "__main__":
    name, folder, model, descriptor = sys.argv[1:]
    live(
        name, Place.at(Path(folder)), model or None, Lock.inherited(lock_of(name), int(descriptor))
    )
