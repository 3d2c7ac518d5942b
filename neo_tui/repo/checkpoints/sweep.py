"""Look over the workspace once, level by level, and save what differs from the last snapshot."""

import os
import threading
import time
from contextlib import suppress
from itertools import islice

from msgspec import Struct
from msgspec.structs import replace

from neo_tui.config.errors import NeoError
from neo_tui.config.paths import Place, abbreviate
from neo_tui.repo.checkpoints import tree
from neo_tui.repo.checkpoints.coverage import CACHES, Coverage
from neo_tui.repo.checkpoints.disk import OPEN_FOLDER, save, stamp_at, stamp_of
from neo_tui.repo.checkpoints.store import Store
from neo_tui.repo.checkpoints.tree import Folder, join
from neo_tui.repo.checkpoints.values import Version
from neo_tui.repo.inotify import Watch

MAX_FILE_BYTES = 10 << 20
_SECOND = 10**9

Snapshot = dict[bytes, tuple[str, Folder]]  # each folder by name, with its digest


class Limits(Struct, frozen=True):
    entries: int
    saved_bytes: int
    seconds: float  # after which no new folder is entered


class Closed(NeoError):
    def __init__(self) -> None:
        super().__init__("The checkpoints are closed.")


class Sweep:
    """A folder that was covered stays so unless `rejudge` is set, whatever is ignored by now."""

    def __init__(
        self,
        place: Place,
        store: Store,
        watch: Watch,
        last: Snapshot,
        limits: Limits,
        rejudge: bool,
        closed: threading.Event,
    ) -> None:
        self._place, self._store, self._watch = place, store, watch
        self._last, self._rejudge, self._closed = last, rejudge, closed
        self._prefix = bytes(place.root) + b"/"
        # What is already covered has first claim, so that newcomers cannot push it out.
        self._entries_left = limits.entries - count_entries(last)
        self._bytes_left = limits.saved_bytes - sum(it.saved_bytes for _, it in last.values())
        self._store_room = store.room()
        self._deadline = time.monotonic() + limits.seconds
        self.hit_limit = False
        self.met_hard_link = False

    def run(self) -> Snapshot:
        coverage = Coverage(self._place)
        found: dict[bytes, Folder] = {}
        level = [b""]
        while level:
            kept, doubtful = [], []
            for name in level:
                if (folder := self._look(name)) is None:
                    continue
                found[name] = folder
                for leaf, known in folder.children.items():
                    child = join(name, leaf)
                    if child in self._last and not self._rejudge:
                        kept.append(child)
                    elif self._rejudge or known != self._outside_stamp(child):
                        doubtful.append(child)
            level = kept + coverage.choose(doubtful)
        if b"" not in found:
            raise NeoError(
                f"Cannot checkpoint {abbreviate(self._place.root)}: it is gone, cannot be read,"
                " or holds too many files. Open neo in the project's own folder."
            )
        return self._assemble(found)

    def _assemble(self, found: dict[bytes, Folder]) -> Snapshot:
        snapshot: Snapshot = {}
        for name, folder in reversed(found.items()):
            children: dict[bytes, str | int] = {}
            for leaf in folder.children:
                inner = snapshot.get(child := join(name, leaf))
                children[leaf] = inner[0] if inner else self._outside_stamp(child)
            if children != folder.children:
                folder = replace(folder, children=children)
            last = self._last.get(name)
            if last and last[1] == folder:
                snapshot[name] = last
            else:
                snapshot[name] = tree.put(self._store, folder), folder
        return snapshot

    def _outside_stamp(self, name: bytes) -> int:
        """A cheap sign that a folder which is left out has changed. For git, a commit is one."""
        is_git = name.rpartition(b"/")[2] == b".git"
        return stamp_at(self._prefix + name + (b"/logs/HEAD" if is_git else b""))

    def _look(self, name: bytes) -> Folder | None:
        if self._closed.is_set():
            raise Closed
        if last := self._last.get(name):
            old = last[1]
            may_trust = not (self._rejudge and old.has_unsaved)
            if may_trust and name in self._watch.quiet:
                return old
        elif self._entries_left < 0 or time.monotonic() > self._deadline:
            self.hit_limit = True
            return None
        else:
            old, may_trust = Folder(), False
        try:
            opened = os.open(self._prefix + name, OPEN_FOLDER)
        except OSError:
            return None
        try:
            self._watch.add(name, opened)
            return old if may_trust and _is_untouched(opened, old) else self._read(opened, old)
        except OSError:
            return None
        finally:
            os.close(opened)

    def _read(self, opened: int, old: Folder) -> Folder | None:
        own = os.fstat(opened)
        own_stamp = _trusted_stamp(own)
        room = max(self._entries_left, 0) + _entries_in(old)
        with os.scandir(opened) as listing:
            entries = list(islice(listing, room + 1))
        if len(entries) > room:
            self.hit_limit = True
            return None

        known = tree.versions_in(self._store, old)
        stamps: dict[bytes, int] = {}
        versions: dict[bytes, Version] = {}
        children: dict[bytes, str | int] = {}
        saved_bytes = 0
        self._bytes_left += old.saved_bytes
        changed = []
        for entry in entries:
            leaf = os.fsencode(entry.name)
            if entry.is_dir(follow_symlinks=False):
                if leaf not in CACHES:
                    children[leaf] = old.children.get(leaf, "")
                continue
            with suppress(FileNotFoundError):
                status = entry.stat(follow_symlinks=False)
                stamps[leaf] = stamp_of(status)
                if leaf in known and stamps[leaf] == old.stamps[leaf]:
                    versions[leaf] = known[leaf]
                    saved_bytes += status.st_size
                else:
                    changed.append((leaf not in known, status.st_size, leaf, status))
        self._bytes_left -= saved_bytes
        for _, size, leaf, status in sorted(changed):  # Short of room, the new and large wait.
            stamp = _trusted_stamp(status)
            if version := self._save(opened, leaf, status):
                versions[leaf], stamps[leaf] = version, stamp
                saved_bytes += size

        digest = tree.put(self._store, dict(sorted(versions.items())))
        has_unsaved = len(versions) < len(stamps)
        folder = Folder(own.st_mode, own_stamp, stamps, digest, saved_bytes, has_unsaved, children)
        self._entries_left -= _entries_in(folder) - _entries_in(old)
        return folder

    def _save(self, opened: int, leaf: bytes, status: os.stat_result) -> Version | None:
        if self._closed.is_set():
            raise Closed
        if status.st_size > MAX_FILE_BYTES:
            return None
        if status.st_size > min(self._bytes_left, self._store_room):
            self.hit_limit = True
            return None
        self._bytes_left -= status.st_size
        self._store_room -= status.st_size
        self.met_hard_link |= status.st_nlink > 1
        return save(self._store, opened, leaf, status)


def count_entries(snapshot: Snapshot) -> int:
    return sum(_entries_in(folder) for _, folder in snapshot.values())


def _entries_in(folder: Folder) -> int:
    return len(folder.stamps) + len(folder.children)


def _is_untouched(opened: int, old: Folder) -> bool:
    with suppress(FileNotFoundError):
        if stamp_of(os.fstat(opened)) == old.stamp:
            stamps = [stamp_of(os.lstat(leaf, dir_fd=opened)) for leaf in old.stamps]
            return stamps == list(old.stamps.values())
    return False


def _trusted_stamp(status: os.stat_result) -> int:
    """0 for what has only just changed: within one tick of the clock it could again, unseen."""
    tick = _SECOND // 20 if status.st_ctime_ns % _SECOND else 2 * _SECOND
    return stamp_of(status) if time.time_ns() - status.st_ctime_ns > tick else 0
