"""Work out how to take changes back, and where someone else's work stands in the way."""

import os
import stat
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from functools import cache

from neo_tui.repo.checkpoints.disk import Disk
from neo_tui.repo.checkpoints.tree import by_name
from neo_tui.repo.checkpoints.values import (
    ONLY_COPY,
    Change,
    Conflict,
    FileChange,
    Restoration,
    Version,
    folders_above,
    same,
    shown,
    unit_of,
)
from neo_tui.repo.hunks import diff_between

MAX_DIFFS = 100  # Each takes a process, and nobody reads more.
_PLAIN_FOLDER = Version(stat.S_IFDIR | 0o755)


class Planner:
    """Files whose unit is in `spared` are left. With `overwrite`, later edits are no conflict."""

    def __init__(
        self,
        disk: Disk,
        changes: Sequence[Change],
        spared: Collection[str] = (),
        overwrite: bool = False,
    ) -> None:
        self._disk, self._changes, self._overwrite = disk, changes, overwrite
        self._spared = set(map(unit_of, spared))
        self._status = cache(disk.status)
        self._file_histories = _histories(it for change in changes for it in change.files)
        self._folder_histories = _histories(it for change in changes for it in change.folders)
        self._uncovered = {path for change in changes for path in change.uncovered}
        self._spellings: defaultdict[str, set[bytes]] = defaultdict(set)
        for name, history in (*self._file_histories.items(), *self._folder_histories.items()):
            if history[0].before is None:
                self._spellings[_folded(name)].add(name)
        self._files: dict[bytes, FileChange] = {}
        self._folders: dict[bytes, FileChange] = {}
        self._conflicts: dict[bytes, Conflict] = {}

    def plan(self) -> Restoration:
        # All are read first, since a moved file holds content that the store may have lost.
        found = {name: self._version(name) for name in self._file_histories}
        for name, history in self._file_histories.items():
            if not self._is_left(name, history[0].before):
                self._plan_file(name, history, found[name])
        for name in sorted(self._folder_histories, reverse=True):  # inner ones first
            history = self._folder_histories[name]
            if not self._is_left(name + b"/", history[0].before):
                self._plan_folder(name, history[0].before, history[-1].after)
        for step in (*self._files.values(), *self._folders.values()):
            if step.after:
                self._clear_way(step.name, step.after)
        return Restoration(
            by_name(list(self._files.values())),
            by_name(list(self._folders.values())),
            tuple(self._conflicts[name] for name in sorted(self._conflicts)),
            tuple(sorted(self._uncovered)),
            self._doubts(found),
        )

    def _version(self, name: bytes) -> Version | None:
        mode = self._mode(name)
        if not mode or stat.S_ISDIR(mode):
            return None
        return self._disk.version(name, self._file_histories[name][-1].after)

    def _is_left(self, name: bytes, wanted: Version | None) -> bool:
        """Return whether this is spared, or is in a repository that these same changes created."""
        unit = unit_of(shown(name))
        made = self._folder_histories.get(os.fsencode(unit[:-1])) if unit.endswith(".git/") else ()
        is_spared = bool(self._spared & {unit, unit.removesuffix("/")})
        return is_spared or bool(wanted and made and made[0].before is None)

    def _plan_file(self, name: bytes, history: list[FileChange], now: Version | None) -> None:
        wanted = left = history[0].before
        recorded = [wanted]
        may_overwrite = self._overwrite and (now is None or bool(now.digest))
        for change in history:
            # Calls that ran side by side both record one edit, so any earlier version will do.
            if not (may_overwrite or any(same(change.before, it) for it in reversed(recorded))):
                self._clash(name, "changed between two of the agent's edits", left, change.before)
                return
            recorded.append(left := change.after)
        if same(wanted, left) or same(now, wanted):
            return
        if not (may_overwrite or same(now, left)):
            self._clash(name, "changed since the agent's edit", left, now)
        elif wanted and not self._disk.can_restore(wanted):
            self._uncovered.add(shown(name))
        else:
            self._files[name] = FileChange(name, now, wanted)

    def _plan_folder(self, name: bytes, wanted: Version | None, left: Version | None) -> None:
        """A folder that someone else has filled, or given another mode, is simply left."""
        mode = self._mode(name)
        now = Version(mode) if stat.S_ISDIR(mode) else None
        if same(wanted, now) or same(wanted, left):
            return
        can_go = wanted is None and all(map(self._is_removed, self._disk.inside(name)))
        if can_go or (wanted and same(now, left)):
            self._folders[name] = FileChange(name, left if same(now, left) else now, wanted)

    def _doubts(self, found: dict[bytes, Version | None]) -> dict[str, str]:
        reasons = {
            name: doubt.reason
            for change in self._changes
            for doubt in change.doubts
            for name in doubt.names
        }
        for change in self._changes:
            made = [file.name for file in change.files if not file.before]
            if made and any(map(self._is_gone, change.uncovered)):
                reasons = dict.fromkeys(made, ONLY_COPY) | reasons
        # A moved file must stay unless it comes back under its old name. Then the file that
        # it replaced cannot come back either, and so on.
        left = [name for name in found if name not in self._files or reasons.get(name) == ONLY_COPY]
        while left := [name for name in self._moved_from(left, found) if name not in reasons]:
            reasons |= dict.fromkeys(left, ONLY_COPY)
        return {shown(name): reason for name, reason in reasons.items() if name in self._files}

    def _moved_from(self, names: list[bytes], found: dict[bytes, Version | None]) -> list[bytes]:
        """Return the files that were given a content which one of `names` no longer has."""
        gone = {
            content
            for name in names
            if (first := self._file_histories[name][0].before) and not same(found[name], first)
            for content in (first.digest, first.link)
            if content
        }
        return [
            name
            for name, history in self._file_histories.items()
            if any(it.after and gone & {it.after.digest, it.after.link} for it in history)
        ]

    def _is_gone(self, path: str) -> bool:
        return not os.path.lexists(self._disk.root / path)

    def _clear_way(self, name: bytes, wanted: Version) -> None:
        mode = self._mode(name)
        if mode and stat.S_ISDIR(mode) != wanted.is_folder and not self._is_removed(name):
            self._block(name)
        for folder in folders_above(name):
            if stat.S_ISDIR(mode := self._mode(folder)):
                if self._is_removed(folder):
                    del self._folders[folder]
            elif mode and not self._is_removed(folder):
                self._block(folder)
            else:
                self._folders.setdefault(folder, FileChange(folder, None, _PLAIN_FOLDER))

    def _is_removed(self, name: bytes) -> bool:
        steps = self._folders if stat.S_ISDIR(self._mode(name)) else self._files
        return name in steps and steps[name].after is None

    def _mode(self, name: bytes) -> int:
        """0 if nothing is there. Where case is ignored, as on macOS, a file that was renamed
        from `a` to `A` still answers to `a`, and would be removed as if `a` were already back."""
        if (status := self._status(name)) is None:
            return 0
        made = self._spellings.get(_folded(name), set())
        twins = (self._status(twin) for twin in made if name not in made)
        return 0 if any(it and os.path.samestat(it, status) for it in twins) else status.st_mode

    def _block(self, name: bytes) -> None:
        self._conflicts.setdefault(name, Conflict(shown(name), "something else is in the way"))

    def _clash(self, name: bytes, reason: str, left: Version | None, found: Version | None) -> None:
        path = shown(name)
        places = {path, *(f"{shown(folder)}/" for folder in folders_above(name))}
        if self._uncovered & places and unit_of(path) == path:
            self._uncovered.add(path)  # The agent did it, in a way that could not be recorded.
        else:
            diff = self._diff(path, left, found) if len(self._conflicts) < MAX_DIFFS else ""
            self._conflicts[name] = Conflict(path, reason, diff)

    def _diff(self, path: str, left: Version | None, found: Version | None) -> str:
        old, new = self._disk.text(left), self._disk.text(found)
        header = f"--- {path if left else os.devnull}\n+++ {path if found else os.devnull}\n"
        if left and found and left.mode != found.mode:
            header = f"old mode {left.mode:o}\nnew mode {found.mode:o}\n{header}"
        if old is not None and new is not None:
            return header + diff_between(old, new).hunks
        if left and found and left.digest == found.digest:
            return header
        return header + "Binary or large files differ\n"


def _histories(changes: Iterable[FileChange]) -> dict[bytes, list[FileChange]]:
    histories = defaultdict(list)
    for change in changes:
        histories[change.name].append(change)
    return histories


def _folded(name: bytes) -> str:
    return unicodedata.normalize("NFD", os.fsdecode(name)).casefold()
