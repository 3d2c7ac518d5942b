"""Start and stop a supervisor's daemon. A lock keeps it to one for each name."""

import os
import signal
import time
from contextlib import suppress

from neo_tui.config.errors import NeoError
from neo_tui.config.paths import Project
from neo_tui.runs.spawn import spawn_detached
from neo_tui.store.database import Database, transaction
from neo_tui.store.locks import FileLock, is_held
from neo_tui.store.repositories import set_listed, valid_utf8
from neo_tui.supervisor.journal_watcher import newest_entry_id
from neo_tui.supervisor.messages import read_messages
from neo_tui.supervisor.store import find_supervisor, format_supervise_command, supervisor_lock_name

STARTED = "supervisor.started"
LOCK_TIMEOUT = 0.2  # seconds: whoever asks if it runs takes its lock for an instant
START_SECONDS, STOP_SECONDS = 60, 20
POLL_SECONDS = 0.02


def register_foreground(db: Database, name: str, project: Project) -> FileLock:
    """For a daemon in this process. Raises `Held` if there is one already."""
    with transaction(db):
        lock = _acquire_lock(name)
        _register(db, name, project, os.getpid())
    return lock


def start(db: Database, name: str, project: Project, model: str | None = None) -> None:
    """A detached daemon, with this process's environment. It returns once that is at work."""
    with transaction(db):
        lock, before = _acquire_lock(name), newest_entry_id(db)
        pid = spawn_detached(
            "neo_tui.supervisor.daemon", [name, str(project.cwd), model or ""], lock
        )
        _register(db, name, project, pid)
    deadline = time.monotonic() + START_SECONDS
    while not read_messages(db, name, (STARTED,), before):
        if time.monotonic() > deadline or not is_held(supervisor_lock_name(name)):
            why = format_supervise_command(name, "--foreground")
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


def _acquire_lock(name: str) -> FileLock:
    held = f"The supervisor {name} is running already. {format_supervise_command(name, '--attach')} shows it."
    return FileLock(supervisor_lock_name(name), held, LOCK_TIMEOUT)


def _register(db: Database, name: str, project: Project, pid: int) -> None:
    db.execute(
        "INSERT INTO supervisors (name, folder, pid, started_at) VALUES (?, ?, ?, ?)"
        " ON CONFLICT DO UPDATE SET folder = excluded.folder, pid = excluded.pid,"
        " started_at = excluded.started_at, thinking_since = NULL",
        (name, valid_utf8(project.cwd), pid, time.time()),
    )
    set_listed(db, project.repository, True)
