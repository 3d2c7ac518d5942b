"""The checkpoints of one workspace: marks around tool calls, and the way back.

They are not kept in git, which knows only two modes, no empty folders and no nested repositories.
"""

import os
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from neo_tui.config.paths import Place
from neo_tui.repo.checkpoints import tree
from neo_tui.repo.checkpoints.diffs import diffs_since
from neo_tui.repo.checkpoints.disk import Disk, stamp_at
from neo_tui.repo.checkpoints.plan import Planner
from neo_tui.repo.checkpoints.prune import pin_content
from neo_tui.repo.checkpoints.restore import restore
from neo_tui.repo.checkpoints.snapshots import Snapshots
from neo_tui.repo.checkpoints.store import Store
from neo_tui.repo.checkpoints.sweep import Closed
from neo_tui.repo.checkpoints.values import (
    Change,
    FileChange,
    Mark,
    Restoration,
    Version,
    folders_above,
    shown,
)
from neo_tui.repo.diff import ChangedFile


class Checkpoints:
    """Every method blocks, and may be called from any thread. Making one touches no file."""

    def __init__(self, place: Place, key: str) -> None:
        self._root = place.root
        self._closed = threading.Event()
        self._idle = threading.Condition()
        self._calls = 0
        self._store = Store(key)
        self._disk = Disk(place.root, self._store)
        self._snapshots = Snapshots(place, self._store, self._closed)

    def prime(self) -> bool:
        """Make the slow first snapshot. False if the workspace is too large to cover it all."""
        with suppress(Closed):
            self.before()
        return self._snapshots.is_whole

    def before(self, path: Path | None = None) -> Mark:
        """Mark the one file that a call will write, or with no path the whole workspace."""
        with self._in_use():
            if path is None:
                return Mark(tree=self._snapshots.take(may_rejudge=True))
            target = Path(os.path.realpath(self._root / path))
            name = target.relative_to(self._root) if self._root in target.parents else target
            return self._mark(bytes(name))

    def after(self, mark: Mark) -> Change:
        with self._in_use():
            if mark.tree:
                now = self._snapshots.take(may_rejudge=False)
                change = tree.compare(self._store, mark.tree, now)
            else:
                change = self._compare(mark, self._mark(mark.name))
            pin_content(self._store, change)
            return change

    def diffs(self, changes: Sequence[Change]) -> tuple[list[ChangedFile], bool]:
        """The files of `changes`, from before those to now, and whether any was edited since."""
        with self._in_use():
            return diffs_since(self._disk, changes)

    def plan(self, changes: Sequence[Change]) -> Restoration:
        """How to take back `changes`, which are given oldest first. No file is touched."""
        with self._in_use():
            return Planner(self._disk, changes).plan()

    def apply(self, restoration: Restoration) -> Change:
        """Check again, restore, and return what was done. To redo, take that back."""
        with self._in_use(), self._store.locked("restore"):
            change = restore(self._disk, restoration)
            pin_content(self._store, change)
            return change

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
        if _is_off_limits(old.name) or any(side and not side.digest for side in sides):
            return Change(uncovered=(shown(old.name),) if old.stamp != new.stamp else ())
        made = (
            FileChange(name, None, Version(status.st_mode))
            for name in old.missing_folders
            if (status := self._disk.status(name))
        )
        files = (FileChange(old.name, *sides),) if old.version != new.version else ()
        return Change(files, tuple(made))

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
