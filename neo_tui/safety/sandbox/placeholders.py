"""Put in place, for as long as a command runs, the paths that it was granted and could not find."""

import os
import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from neo_tui.config.errors import NeoError
from neo_tui.config.paths import abbreviate, real_path


@contextmanager
def new_path(path: Path, is_folder: bool) -> Iterator[None]:
    """Create an empty file or folder, since a sandbox can open only what exists.

    A file that the command does not write is removed again.
    """
    if os.path.lexists(path):
        yield
        return
    try:
        (path if is_folder else path.parent).mkdir(parents=True, exist_ok=True)
        if not is_folder:
            path.touch(exist_ok=False)
            os.utime(path, (0, 0))
    except OSError as error:
        raise NeoError(f"Cannot create {abbreviate(path)}: {error.strerror}.") from None
    try:
        yield
    finally:
        with suppress(OSError):
            if not is_folder and not (status := path.lstat()).st_mtime and not status.st_size:
                path.unlink()


class TemporaryLinks:
    """Symlinks that last until the last command that uses them has ended."""

    def __init__(self) -> None:
        self._users: Counter[Path] = Counter()
        self._lock = threading.Lock()

    @contextmanager
    def link(self, path: Path, target: Path) -> Iterator[None]:
        """Link `path` to `target`, unless something else is there."""
        with self._lock, suppress(OSError):
            self._users[path] += 1
            if real_path(path.parent) == path.parent:  # A command may have planted a link.
                path.symlink_to(target)
        try:
            yield
        finally:
            with self._lock, suppress(OSError):
                self._users[path] -= 1
                is_in_place = real_path(path.parent) == path.parent and path.readlink() == target
                if is_in_place and not self._users[path]:
                    path.unlink()
