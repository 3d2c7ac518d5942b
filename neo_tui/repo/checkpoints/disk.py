"""Read and write a workspace's files by name, never following a link on the way."""

import os
import stat
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from operator import attrgetter
from pathlib import Path

from msgspec import Struct

from neo_tui.config.errors import NeoError
from neo_tui.repo.checkpoints.store import Store
from neo_tui.repo.checkpoints.values import Version, shown

MAX_NAMED_BYTES = 128 << 20
OPEN_FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
_TELLING = attrgetter("st_ctime_ns", "st_mtime_ns", "st_size", "st_ino", "st_mode")


def stamp_of(status: os.stat_result) -> int:
    """A number that changes when the file does."""
    return hash(_TELLING(status))


def stamp_at(path: bytes | Path) -> int:
    try:
        return stamp_of(os.lstat(path))
    except OSError:
        return 0


def save(store: Store, folder: int, name: bytes, status: os.stat_result) -> Version | None:
    """Nothing for what cannot be read, or is neither a file nor a link."""
    try:
        if stat.S_ISLNK(status.st_mode):
            mode, content = stat.S_IFLNK, os.readlink(name, dir_fd=folder)
        elif stat.S_ISREG(status.st_mode):
            flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
            with os.fdopen(os.open(name, flags, dir_fd=folder), "rb") as file:
                mode, content = status.st_mode, file.read(status.st_size)
        else:
            return None
    except OSError:
        return None
    return Version(mode, store.put(content))


class Disk(Struct, frozen=True):
    root: Path
    store: Store

    def status(self, name: bytes) -> os.stat_result | None:
        """Nothing if it is missing, or lies behind a link."""
        with suppress(FileNotFoundError, NotADirectoryError), self._beside(name) as (folder, leaf):
            return os.lstat(leaf, dir_fd=folder)
        return None

    def version(self, name: bytes) -> Version | None:
        """What is there now. Its content is saved on the way."""
        if (status := self.status(name)) is None:
            return None
        with self._beside(name) as (folder, leaf):
            saved = status.st_size <= MAX_NAMED_BYTES and save(self.store, folder, leaf, status)
        return saved or Version(status.st_mode)

    def inside(self, name: bytes) -> list[bytes]:
        with self._beside(name + b"/.") as (folder, _), os.scandir(folder) as entries:
            return [name + b"/" + os.fsencode(entry.name) for entry in entries]

    def write(self, name: bytes, version: Version) -> None:
        """In one step, so that the file is never half of anything."""
        content = self.store.get(version.digest)
        draft = f".neo-{uuid.uuid4().hex}"
        with self._beside(name) as (folder, leaf):
            try:
                if stat.S_ISLNK(version.mode):
                    os.symlink(content, draft, dir_fd=folder)
                else:
                    flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
                    with os.fdopen(os.open(draft, flags, 0o600, dir_fd=folder), "wb") as file:
                        file.write(content)
                        file.flush()  # A later write would clear the set-id bits.
                        os.fchmod(file.fileno(), stat.S_IMODE(version.mode))
                os.replace(draft, leaf, src_dir_fd=folder, dst_dir_fd=folder)
            finally:
                with suppress(FileNotFoundError):
                    os.unlink(draft, dir_fd=folder)

    def remove(self, name: bytes, version: Version) -> None:
        with self._beside(name) as (folder, leaf):
            (os.rmdir if version.is_folder else os.unlink)(leaf, dir_fd=folder)

    def make_folder(self, name: bytes) -> None:
        with self._beside(name) as (folder, leaf):
            os.mkdir(leaf, 0o700, dir_fd=folder)

    def set_folder_mode(self, name: bytes, mode: int) -> None:
        with self._beside(name + b"/.") as (folder, _):
            os.fchmod(folder, stat.S_IMODE(mode))

    @contextmanager
    def _beside(self, name: bytes) -> Iterator[tuple[int, bytes]]:
        """The open folder that holds `name`, and the name within it."""
        *steps, leaf = name.split(b"/")
        if {b"", b".."} & {*steps, leaf}:
            raise NeoError(f"{shown(name)} is not a path inside the workspace.")
        folder = os.open(self.root, OPEN_FOLDER)
        try:
            for step in steps:
                outer, folder = folder, os.open(step, OPEN_FOLDER, dir_fd=folder)
                os.close(outer)
            yield folder, leaf
        finally:
            os.close(folder)
