"""Start a run's worker, or another module, as a detached process that inherits a lock."""

import os
import subprocess
import sys
import threading
from collections.abc import Sequence

from neo_tui.config.errors import NeoError, UsageError
from neo_tui.config.paths import data_dir
from neo_tui.config.settings import Settings
from neo_tui.runs.store import run_lock_name, set_queued_pid
from neo_tui.store.database import Database
from neo_tui.store.locks import FileLock

LOCK_TIMEOUT = 10  # seconds, for a stopped worker to exit


def spawn_detached(module: str, arguments: Sequence[str], lock: FileLock) -> int:
    """Start a module as a detached process, and return its pid.

    The lock passes to it, as its last argument, and is never free in between.
    """
    process = subprocess.Popen(
        [sys.executable, "-P", "-m", module, *arguments, str(lock.descriptor)],
        cwd=data_dir(),
        env=os.environ | absolute_home_env(),
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        pass_fds=[lock.descriptor],
        start_new_session=True,
    )
    lock.leave_to_child()
    threading.Thread(target=process.wait, daemon=True).start()  # or it would stay a zombie
    return process.pid


def absolute_home_env() -> dict[str, str]:
    """Return `NEO_HOME` as an absolute path, for a process that starts in another folder."""
    return {"NEO_HOME": str(data_dir())} if os.getenv("NEO_HOME") else {}


def lock_run(id: str) -> FileLock:
    return FileLock(run_lock_name(id), f"Run {id} is in use by another process.", LOCK_TIMEOUT)


def require_model(settings: Settings, name: str | None) -> None:
    from neo_tui.providers.registry import ProviderRegistry

    if problem := ProviderRegistry(settings).missing_key(name or settings.model):
        raise UsageError(problem)


def spawn_worker(db: Database, id: str, lock: FileLock) -> None:
    """Start a run's worker. It inherits the lock, so that the run never seems dead meanwhile."""
    try:
        pid = spawn_detached("neo_tui.runs.worker", [id], lock)
    except OSError as error:
        raise NeoError(f"Run {id} did not start: {error}. Try `neo runs resume {id}`.") from None
    set_queued_pid(db, id, pid)
