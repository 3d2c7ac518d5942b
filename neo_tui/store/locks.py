"""Named locks between processes. The kernel releases one when its holder dies."""

import fcntl
import os

from neo_tui.config.errors import NeoError
from neo_tui.config.paths import data_dir


class Held(NeoError):
    """Someone else holds the lock."""


class Lock:
    def __init__(self, name: str, if_held: str) -> None:
        self._path = data_dir() / "locks" / name
        self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        while True:
            self._file = self._path.open("a")
            try:
                fcntl.flock(self._file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                self._file.close()
                raise Held(if_held) from None
            if os.fstat(self._file.fileno()).st_nlink:  # Else its last holder has just removed it.
                return
            self._file.close()

    def close(self) -> None:
        if not self._file.closed:
            self._path.unlink(missing_ok=True)
            self._file.close()
