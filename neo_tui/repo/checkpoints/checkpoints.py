"""The checkpoints of one workspace: marks around tool calls, and the way back.

They are not kept in git, which knows only two modes, no empty folders and no nested repositories.
"""

import os
import threading
import time
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from neo_tui.config.paths import Place
from neo_tui.repo.checkpoints import tree
from neo_tui.repo.checkpoints.diffs import diffs_since
from neo_tui.repo.checkpoints.disk import Disk, stamp_at
from neo_tui.repo.checkpoints.metadata import birth_time, file_clock
from neo_tui.repo.checkpoints.plan import Planner
from neo_tui.repo.checkpoints.prune import keep_links, pin_content
from neo_tui.repo.checkpoints.restore import restore
from neo_tui.repo.checkpoints.snapshots import Snapshots
from neo_tui.repo.checkpoints.store import Store
from neo_tui.repo.checkpoints.sweep import Closed
from neo_tui.repo.checkpoints.values import (
    ONLY_COPY,
    Change,
    FileChange,
    Mark,
    Restoration,
    Version,
    folders_above,
    same,
    shown,
)
from neo_tui.repo.diff import ChangedFile

FREEING_SECONDS = 60


class Checkpoints:
    """Every method blocks, and may be called from any thread. Making one touches no file."""

    def __init__(self, place: Place, key: str) -> None:
        self._root = place.root
        self._closed = threading.Event()
        self._idle = threading.Condition()
        self._calls = 0
        self._store = Store(key)
        self.folder = self._store.folder
        self._freed = time.monotonic()
        self._disk = Disk(place.root, self._store)
        self._snapshots = Snapshots(place, self._store, self._closed)

    def prime(self) -> list[str]:
        """Make the slow first snapshot, and return the paths that it could not cover."""
        with suppress(Closed):
            self.before()
        return self._snapshots.gaps()

    def is_full(self) -> bool:
        """Return whether the store or its disk has no room for more copies."""
        return self._store.room() <= 0

    def before(self, path: Path | None = None) -> Mark:
        """Mark the one file that a call will write, or with no path the whole workspace."""
        with self._in_use():
            if path is None:
                return Mark(tree=self._snapshots.take(may_rejudge=True), taken=file_clock())
            target = Path(os.path.realpath(self._root / path))
            name = target.relative_to(self._root) if self._root in target.parents else target
            mark = self._mark(bytes(name))
            if mark.version and mark.version.link and mark.version.is_copied:
                self._store.links.detach(target.lstat())
            return mark

    def after(self, mark: Mark) -> Change:
        with self._in_use():
            if mark.tree:
                now = self._snapshots.take(may_rejudge=False)
                change = tree.compare(self._store, mark.tree, now)
                change = change.doubting(ONLY_COPY, self._moved_in(change, mark))
            else:
                change = self._compare(mark, self._mark(mark.name))
            pin_content(self._store, change)
            keep_links(self._store, change)
            return change

    def latest(self) -> Mark | None:
        """Return a mark of the workspace as the last snapshot found it."""
        current = self._snapshots.current
        return Mark(tree=current, taken=file_clock()) if current else None

    def free_deleted(self) -> None:
        """Now and then, free the space of files that the person deleted. No mark may be open."""
        if time.monotonic() - self._freed > FREEING_SECONDS:
            self._store.links.release_deleted()
            self._freed = time.monotonic()

    def changed_since(self, mark: Mark) -> list[bytes]:
        """Return the files in which the last snapshot differs from a mark of any process."""
        with self._in_use():
            change = tree.compare(self._store, mark.tree, self._snapshots.current)
        return [file.name for file in change.files]

    def written_since(self, change: Change, moment: int) -> list[bytes]:
        """Return those of a change's files that were written or renamed after a moment."""
        names = []
        for file in change.files:
            if status := self._disk.status(file.name):
                # Making a link changes ctime, so for a linked file that proves nothing.
                written = status.st_mtime_ns if status.st_nlink > 1 else status.st_ctime_ns
                if written > moment:
                    names.append(file.name)
        return names

    def diffs(self, changes: Sequence[Change]) -> tuple[list[ChangedFile], bool]:
        """The files of `changes`, from before those to now, and whether any was edited since."""
        with self._in_use():
            return diffs_since(self._disk, changes)

    def plan(
        self, changes: Sequence[Change], spared: Collection[str] = (), overwrite: bool = False
    ) -> Restoration:
        """How to take back `changes`, which are given oldest first. No file is touched."""
        with self._in_use():
            return Planner(self._disk, changes, spared, overwrite).plan()

    def apply(self, restoration: Restoration) -> Change:
        """Check again, restore, and return what was done. To redo, take that back."""
        with self._in_use(), self._store.locked("restore"):
            change = restore(self._disk, restoration)
            pin_content(self._store, change)
            return change

    def finish(self, planned: Change, crash: int) -> Change:
        """Finish a restoration that a crash cut short, and return all that it has then done."""
        wanted = [planned.inverse]
        # A file that was being written in place is half of each version, so it is overwritten.
        in_place = {it.name for it in planned.files if it.before and it.after}
        in_place -= set(self.written_since(planned, crash))
        forced = {shown(name) for name in in_place if self._disk.status(name)}
        spared = {conflict.path for conflict in self.plan(wanted).conflicts} - forced
        self.apply(self.plan(wanted, spared, overwrite=True))
        return Change(tuple(it for it in planned.files if it.path not in spared), planned.folders)

    def close(self) -> None:
        """Cut a snapshot short, and wait for any other call to end."""
        with self._idle:
            self._closed.set()
            self._idle.wait_for(lambda: not self._calls)
        self._snapshots.close()
        self._store.close()

    def _mark(self, name: bytes) -> Mark:
        stamp = stamp_at(self._root / os.fsdecode(name))
        if _is_off_limits(name):
            return Mark(name=name, stamp=stamp)
        missing = tuple(it for it in folders_above(name) if not self._disk.status(it))
        mark = Mark("", name, self._disk.version(name), stamp, missing)
        pin_content(self._store, mark)
        return mark

    def _compare(self, old: Mark, new: Mark) -> Change:
        sides = (old.version, new.version)
        if _is_off_limits(old.name) or any(side and not side.is_copied for side in sides):
            changed = (shown(old.name),) if old.stamp != new.stamp else ()
            return Change(uncovered=changed, lost=changed if old.stamp else ())
        made = (
            FileChange(name, None, Version(status.st_mode))
            for name in old.missing_folders
            if (status := self._disk.status(name))
        )
        files = (FileChange(old.name, *sides),) if not same(*sides) else ()
        return Change(files, tuple(made))

    def _moved_in(self, change: Change, mark: Mark) -> list[bytes]:
        """Return the new files that are older than the call, and came from no covered place."""
        deleted = [file.before for file in change.files if file.before and not file.after]
        known = {content for it in deleted for content in (it.digest, it.link) if content}
        made = {file.name: file.after for file in change.files if file.after and not file.before}
        arrived = [
            name
            for name, version in made.items()
            if not known & {version.digest, version.link}
            and not (version.link and version.is_copied)  # It has another name.
            and 0 < birth_time(bytes(self._root) + b"/" + name) < mark.taken
        ]
        # A file that was renamed and then changed matches no deleted file, but stands for one.
        contents = {version.digest for version in made.values()}
        unmatched = [version for version in deleted if version.digest not in contents]
        return arrived if change.uncovered or len(arrived) > len(unmatched) else []

    @contextmanager
    def _in_use(self) -> Iterator[None]:
        with self._idle:
            if self._closed.is_set():
                raise Closed
            self._calls += 1
        try:
            with self._store.in_use():
                yield
        finally:
            with self._idle:
                self._calls -= 1
                self._idle.notify_all()


def _is_off_limits(name: bytes) -> bool:
    """Outside the workspace, or git's own."""
    return name.startswith(b"/") or b".git" in name.split(b"/")[:-1]
