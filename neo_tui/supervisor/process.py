"""Start and stop a supervisor's daemon. A lock keeps it to one for each name."""

import os
import signal
import time
from contextlib import suppress

from neo_tui.config.errors import NeoError
from neo_tui.config.paths import Place
from neo_tui.runs.detach import detach
from neo_tui.store.database import Database, transaction
from neo_tui.store.locks import Lock, is_held
from neo_tui.store.repositories import set_listed, storable
from neo_tui.supervisor.mail import letters
from neo_tui.supervisor.names import lock_of
from neo_tui.supervisor.pulse import newest_entry
from neo_tui.supervisor.records import command_for, find_supervisor

STARTED = "supervisor.started"
PATIENCE = 0.2  # seconds: whoever asks if it runs takes its lock for an instant
START_SECONDS, STOP_SECONDS = 60, 20
POLL_SECONDS = 0.02


def claim(db: Database, name: str, place: Place) -> Lock:
    """For a daemon in this process. Raises `Held` if there is one already."""
    with transaction(db):
        lock = _lock(name)
        _enrol(db, name, place, os.getpid())
    return lock


def start(db: Database, name: str, place: Place, model: str | None = None) -> None:
    """A detached daemon, with this process's environment. It returns once that is at work."""
    with transaction(db):
        lock, before = _lock(name), newest_entry(db)
        pid = detach("neo_tui.supervisor.daemon", [name, str(place.cwd), model or ""], lock)
        _enrol(db, name, place, pid)
    deadline = time.monotonic() + START_SECONDS
    while not letters(db, name, (STARTED,), before):
        if time.monotonic() > deadline or not is_held(lock_of(name)):
            why = command_for(name, "--foreground")
            raise NeoError(f"The supervisor {name} did not start. {why} shows why.")
        time.sleep(POLL_SECONDS)


def stop(db: Database, name: str) -> bool:
    """Its runs go on. False if it was not running."""
    with transaction(db):  # None starts meanwhile, so the id is that of the lock's holder.
        if not (supervisor := find_supervisor(db, name)).is_running:
            return False
    for number in (signal.SIGTERM, signal.SIGKILL):
        with suppress(ProcessLookupError):
            os.kill(supervisor.pid, number)
        deadline = time.monotonic() + STOP_SECONDS
        while time.monotonic() < deadline:
            if not supervisor.is_running or find_supervisor(db, name).pid != supervisor.pid:
                return True
            time.sleep(POLL_SECONDS)
    raise NeoError(f"Process {supervisor.pid} has been killed, and has still not ended.")


def _lock(name: str) -> Lock:
    held = f"The supervisor {name} is running already. {command_for(name, '--attach')} shows it."
    return Lock(lock_of(name), held, PATIENCE)


def _enrol(db: Database, name: str, place: Place, pid: int) -> None:
    db.execute(
        "INSERT INTO supervisors (name, folder, pid, started_at) VALUES (?, ?, ?, ?)"
        " ON CONFLICT DO UPDATE SET folder = excluded.folder, pid = excluded.pid,"
        " started_at = excluded.started_at, thinking_since = NULL",
        (name, storable(place.cwd), pid, time.time()),
    )
    set_listed(db, place.repository, True)
