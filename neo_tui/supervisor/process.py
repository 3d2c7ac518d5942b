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
LOCK_TIMEOUT = 0.2  # seconds: a check of whether it is running takes its lock for an instant
START_SECONDS, STOP_SECONDS = 60, 20
POLL_SECONDS = 0.02


def register_foreground(db: Database, name: str, project: Project) -> FileLock:
    """Lock and register a daemon in this process. Raises `LockHeld` if one is running."""
    with transaction(db):
        lock = _acquire_lock(name)
        _register(db, name, project, os.getpid())
    return lock


def start(db: Database, name: str, project: Project, model: str | None = None) -> None:
    """Start a detached daemon with this process's environment, and wait until it has started."""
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
    """Stop the daemon, but not its runs. Return False if it was not running."""
    with transaction(db):  # No daemon can start meanwhile, so the pid is the lock holder's.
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
    attach = format_supervise_command(name, "--attach")
    held = f"The supervisor {name} is running already. {attach} shows it."
    return FileLock(supervisor_lock_name(name), held, LOCK_TIMEOUT)


def _register(db: Database, name: str, project: Project, pid: int) -> None:
    db.execute(
        "INSERT INTO supervisors (name, folder, pid, started_at) VALUES (?, ?, ?, ?)"
        " ON CONFLICT DO UPDATE SET folder = excluded.folder, pid = excluded.pid,"
        " started_at = excluded.started_at, thinking_since = NULL",
        (name, valid_utf8(project.cwd), pid, time.time()),
    )
    set_listed(db, project.repository, True)
