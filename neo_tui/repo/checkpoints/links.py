"""Keep files by hard link, which survives deleting and renaming but not a write in place.

A link's key is the file's inode, size and modification time, so a write makes the key invalid.
Each open neo holds links to the files of its snapshot in `held/`, and removes them when it closes.
Those that an undo may need are also linked into `kept/`, where they stay until they expire.
"""

import fcntl
import os
import shutil
import stat
import threading
import time
import uuid
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, suppress
from pathlib import Path

KEPT_DAYS = 7


def link_key(status: os.stat_result) -> str:
    return f"{status.st_ino}_{status.st_size}_{status.st_mtime_ns}"


def link_inode(key: str) -> str:
    return key.partition("_")[0]


def link_size(key: str) -> int:
    return int(key.split("_")[1])


def is_locked(path: Path) -> bool:
    """Return whether a live process holds the lock on this file or folder."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    finally:
        os.close(descriptor)
    return False


class HardLinks:
    def __init__(self, folder: Path) -> None:
        self.uncopied: set[str] = set()  # the keys of held files of which there is no copy
        self._kept, self._all_held = folder / "kept", folder / "held"
        self._held = self._all_held / uuid.uuid4().hex
        self._inodes: dict[int, int] = {}  # of the held files, each with its device
        self._seen: dict[int, tuple[int, int]] = {}  # when each was last held, and its link count
        self._lock = threading.Lock()
        self._resources: ExitStack | None = None

    def hold(self, folder: int, leaf: bytes, status: os.stat_result) -> bool:
        """Link a file. Return False if that is refused, as it is between two file systems."""
        if self.holds(status):
            self._seen[status.st_ino] = status.st_ctime_ns, status.st_nlink
        else:
            link = f"{self._held}/{status.st_ino}"
            try:
                self._open()
                os.link(leaf, link, src_dir_fd=folder, follow_symlinks=False)
            except FileExistsError:  # Another thread has just linked it, or its number is taken.
                return os.path.samestat(os.lstat(link), status)
            except OSError:
                return False
            self._inodes[status.st_ino] = status.st_dev
            self._seen[status.st_ino] = time.time_ns(), status.st_nlink + 1
        return True

    def holds(self, status: os.stat_result) -> bool:
        return self._inodes.get(status.st_ino) == status.st_dev

    def was_touched(self, status: os.stat_result) -> bool:
        """Whether anything but a link has changed a file's ctime since it was last held.

        That is the only sign of a write that keeps the size and restores the time, as `cp -p` may.
        """
        when, count = self._seen.get(status.st_ino, (0, 0))
        return status.st_ctime_ns > when and status.st_nlink == count

    def find_held(self, key: str) -> Path | None:
        """Return this process's link to the file of `key`, whatever it holds now."""
        link = self._held / link_inode(key)
        return link if key and link.exists() else None

    def find(self, key: str) -> Path | None:
        """Return a file that still has the content which `key` stands for."""
        for path in self._candidates(key) if key else ():
            with suppress(FileNotFoundError):
                status = path.lstat()
                is_unchanged = key.endswith(f"_{status.st_size}_{status.st_mtime_ns}")
                if is_unchanged and stat.S_ISREG(status.st_mode):
                    return path
        return None

    def keep(self, keys: Iterable[str]) -> None:
        """Make these links outlast this process."""
        for key in keys:
            if source := self.find(key):
                self._kept.mkdir(exist_ok=True)
                with suppress(FileExistsError):
                    os.link(source, self._kept / key, follow_symlinks=False)

    def detach(self, status: os.stat_result) -> None:
        """Replace a file's kept link with a copy, before the file is written in place."""
        kept = self._kept / link_key(status)
        if kept.exists() and os.path.samestat(kept.lstat(), status):
            draft = kept.with_suffix(".draft")
            shutil.copy2(kept, draft)
            draft.replace(kept)

    def release_restored(self, keys: Iterable[str]) -> None:
        """Remove the kept links of files that are back in the workspace."""
        for key in filter(None, keys):
            with suppress(FileNotFoundError):
                status = (self._kept / key).lstat()
                if link_key(status) == key and status.st_nlink > (2 if self.holds(status) else 1):
                    (self._kept / key).unlink()

    def release_deleted(self) -> None:
        """Remove the held links that are a file's last name, so that its space is freed."""
        for inode in list(self._inodes):
            link = self._held / str(inode)
            with suppress(FileNotFoundError):
                if link.lstat().st_nlink == 1:
                    del self._inodes[inode]
                    link.unlink()

    def release_abandoned(self) -> None:
        """Remove the links that were held by processes which have died."""
        for folder in self._all_held.glob("[!.]*"):
            with suppress(FileNotFoundError):
                if not is_locked(folder):
                    shutil.rmtree(folder)

    def erase_all_but(self, keys: set[str]) -> None:
        oldest = time.time() - KEPT_DAYS * 86_400
        for link in self._kept.glob("*"):
            if link.name not in keys or link.lstat().st_ctime < oldest:
                link.unlink()

    def close(self) -> None:
        if self._resources:
            self._resources.close()
        self._resources, self._inodes, self._seen = None, {}, {}

    def _candidates(self, key: str) -> Iterator[Path]:
        yield self._kept / key
        yield self._held / link_inode(key)
        yield from (folder / link_inode(key) for folder in self._all_held.glob("*"))

    def _open(self) -> None:
        with self._lock:
            if self._resources is None:
                # It gets its name once it is locked, or it would pass for an abandoned one.
                draft = self._held.with_name(f".{self._held.name}")
                draft.mkdir(parents=True, exist_ok=True)
                lock = os.open(draft, os.O_RDONLY)
                fcntl.flock(lock, fcntl.LOCK_EX)
                draft.rename(self._held)
                self._resources = ExitStack()
                self._resources.callback(os.close, lock)
                self._resources.callback(shutil.rmtree, self._held, ignore_errors=True)
