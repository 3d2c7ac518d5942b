"""The folders that commands may fill: one for this chat's temporary files, and a lasting cache."""

import fcntl
import os
import time
from contextlib import suppress
from pathlib import Path

from neo_tui.config.errors import NeoError
from neo_tui.config.paths import Place, abbreviate, cache_dir, delete_folder, real
from neo_tui.safety.clone_place import is_sealed, sealed_cache
from neo_tui.safety.consents import repository_key

CLAIM_SECONDS = 60  # for another chat to lock the folder that it has just made


class Scratch:
    """Nothing is made until the first command."""

    def __init__(self, place: Place) -> None:
        top = real(cache_dir())
        self.cache = top / "packages" / repository_key(place)
        self._is_sealed = is_sealed(place)
        if self._is_sealed:  # What a stranger's code leaves there must reach no other build.
            self.cache = sealed_cache(place.root)
        self.own = top / "chats" / os.urandom(4).hex()  # Commands cannot write here.
        self.temp = self.own / "tmp"
        self._lock: int | None = None

    def make(self) -> None:
        try:
            for folder in (*reversed(self.own.parents[:3]), self.own, self.temp):
                folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            if self._is_sealed:
                self.cache.mkdir(exist_ok=True)
            elif not self.cache.exists():
                self._make_cache()
            if self._lock is None:
                self._lock = os.open(self.own, os.O_RDONLY)
                fcntl.flock(self._lock, fcntl.LOCK_SH)
                _sweep(self.own.parent)
        except OSError as error:
            raise NeoError(f"Cannot write {abbreviate(cache_dir())}: {error.strerror}.") from None

    def remove(self) -> None:
        if self._lock is not None:
            delete_folder(self.own)
            os.close(self._lock)
            self._lock = None

    def _make_cache(self) -> None:
        """Cargo keeps its settings beside its downloads, so they must come along."""
        (self.cache / "cargo").mkdir(parents=True, exist_ok=True)
        settings = Path(os.getenv("CARGO_HOME") or Path.home() / ".cargo", "config.toml")
        with suppress(FileExistsError):
            (self.cache / "cargo/config.toml").symlink_to(settings)


def _sweep(chats: Path) -> None:
    """Remove what killed chats have left."""
    for folder in chats.iterdir():
        with suppress(OSError):
            descriptor = os.open(folder, os.O_RDONLY)
            try:
                if time.time() - os.fstat(descriptor).st_mtime > CLAIM_SECONDS:
                    fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    delete_folder(folder)
            finally:
                os.close(descriptor)
