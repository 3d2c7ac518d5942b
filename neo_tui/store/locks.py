"""Named locks between processes. The kernel releases one when its holder dies."""

import fcntl
import os
import time
from pathlib import Path

from neo_tui.config.errors import NeoError
from neo_tui.config.paths import data_dir

POLL_SECONDS = 0.01


class LockHeld(NeoError):
    """Someone else holds the lock."""


class FileLock:
    def __init__(self, name: str, held_message: str, timeout: float = 0) -> None:
        self._path = _lock_path(name)
        self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        deadline = time.monotonic() + timeout
        while True:
            self._file = self._path.open("a")
            try:
                fcntl.flock(self._file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                if os.fstat(self.descriptor).st_nlink:  # Else its last holder has just removed it.
                    return
            except BlockingIOError:
                if time.monotonic() >= deadline:
                    self._file.close()
                    raise LockHeld(held_message) from None
                time.sleep(POLL_SECONDS)
            self._file.close()

    @classmethod
    def inherited(cls, name: str, descriptor: int) -> "FileLock":
        """Adopt a lock that the parent process passed on, so that it was never free in between."""
        lock = cls.__new__(cls)
        os.set_inheritable(descriptor, False)
        lock._path, lock._file = _lock_path(name), os.fdopen(descriptor, "a")
        return lock

    @property
    def descriptor(self) -> int:
        return self._file.fileno()

    def leave_to_child(self) -> None:
        self._file.close()

    def close(self) -> None:
        if not self._file.closed:
            self._path.unlink(missing_ok=True)
            self._file.close()


def is_held(name: str) -> bool:
    """Return whether the lock is held.

    This takes the lock for a moment, so those who take it for real need a `timeout`.
    """
    try:
        with _lock_path(name).open("rb", buffering=0) as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    except FileNotFoundError:
        pass
    return False


def _lock_path(name: str) -> Path:
    return data_dir() / "locks" / name
