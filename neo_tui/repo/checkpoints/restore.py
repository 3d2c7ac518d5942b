"""Planning and applying the undo of recorded changes, with a check for conflicting edits."""

import os
import stat
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from functools import cache

from neo_tui.config.errors import NeoError
from neo_tui.repo.checkpoints.disk import WorkspaceFiles
from neo_tui.repo.checkpoints.prune import keep_links
from neo_tui.repo.checkpoints.tree import sort_by_name
from neo_tui.repo.checkpoints.values import (
    ONLY_COPY,
    ChangeSet,
    FileChange,
    FileVersion,
    RestoreConflict,
    RestorePlan,
    display_path,
    is_same_version,
    parent_folders,
    restore_unit,
)
from neo_tui.repo.diff import diff_between

MAX_DIFFS = 100  # Each takes a process, and nobody reads more.
_PLAIN_FOLDER = FileVersion(stat.S_IFDIR | 0o755)


class RestorePlanner:
    """Plans the undo of `changes`.

    Files whose `restore_unit` is in `spared` are skipped. With `overwrite`, later edits are not
    conflicts.
    """

    def __init__(
        self,
        disk: WorkspaceFiles,
        changes: Sequence[ChangeSet],
        spared: Collection[str] = (),
        overwrite: bool = False,
    ) -> None:
        self._disk, self._changes, self._overwrite = disk, changes, overwrite
        self._spared = set(map(restore_unit, spared))
        self._status = cache(disk.status)
        self._file_histories = _group_by_name(it for change in changes for it in change.files)
        self._folder_histories = _group_by_name(it for change in changes for it in change.folders)
        self._uncovered = {path for change in changes for path in change.uncovered}
        self._spellings: defaultdict[str, set[bytes]] = defaultdict(set)
        for name, history in (*self._file_histories.items(), *self._folder_histories.items()):
            if history[0].before is None:
                self._spellings[_casefold_name(name)].add(name)
        self._files: dict[bytes, FileChange] = {}
        self._folders: dict[bytes, FileChange] = {}
        self._conflicts: dict[bytes, RestoreConflict] = {}

    def plan(self) -> RestorePlan:
        # All are read first, since a moved file holds content that the store may have lost.
        found = {name: self._version(name) for name in self._file_histories}
        for name, history in self._file_histories.items():
            if not self._is_skipped(name, history[0].before):
                self._plan_file(name, history, found[name])
        for name in sorted(self._folder_histories, reverse=True):  # inner ones first
            history = self._folder_histories[name]
            if not self._is_skipped(name + b"/", history[0].before):
                self._plan_folder(name, history[0].before, history[-1].after)
        for step in (*self._files.values(), *self._folders.values()):
            if step.after:
                self._plan_parent_folders(step.name, step.after)
        return RestorePlan(
            sort_by_name(list(self._files.values())),
            sort_by_name(list(self._folders.values())),
            tuple(self._conflicts[name] for name in sorted(self._conflicts)),
            tuple(sorted(self._uncovered)),
            self._find_uncertain(found),
        )

    def _version(self, name: bytes) -> FileVersion | None:
        mode = self._mode(name)
        if not mode or stat.S_ISDIR(mode):
            return None
        return self._disk.version(name, self._file_histories[name][-1].after)

    def _is_skipped(self, name: bytes, wanted: FileVersion | None) -> bool:
        """Return whether this is spared, or is in a repository that these same changes created."""
        unit = restore_unit(display_path(name))
        made = self._folder_histories.get(os.fsencode(unit[:-1])) if unit.endswith(".git/") else ()
        is_spared = bool(self._spared & {unit, unit.removesuffix("/")})
        return is_spared or bool(wanted and made and made[0].before is None)

    def _plan_file(self, name: bytes, history: list[FileChange], now: FileVersion | None) -> None:
        wanted = left = history[0].before
        recorded = [wanted]
        may_overwrite = self._overwrite and (now is None or bool(now.digest))
        for change in history:
            # Calls that ran side by side both record one edit, so any earlier version will do.
            if not (
                may_overwrite
                or any(is_same_version(change.before, it) for it in reversed(recorded))
            ):
                self._add_edit_conflict(
                    name, "changed between two of the agent's edits", left, change.before
                )
                return
            recorded.append(left := change.after)
        if is_same_version(wanted, left) or is_same_version(now, wanted):
            return
        if not (may_overwrite or is_same_version(now, left)):
            self._add_edit_conflict(name, "changed since the agent's edit", left, now)
        elif wanted and not self._disk.can_restore(wanted):
            self._uncovered.add(display_path(name))
        else:
            self._files[name] = FileChange(name, now, wanted)

    def _plan_folder(
        self, name: bytes, wanted: FileVersion | None, left: FileVersion | None
    ) -> None:
        """Plan a folder's undo, unless someone else has filled it or changed its mode."""
        mode = self._mode(name)
        now = FileVersion(mode) if stat.S_ISDIR(mode) else None
        if is_same_version(wanted, now) or is_same_version(wanted, left):
            return
        can_go = wanted is None and all(map(self._is_removed, self._disk.list_folder(name)))
        if can_go or (wanted and is_same_version(now, left)):
            self._folders[name] = FileChange(
                name, left if is_same_version(now, left) else now, wanted
            )

    def _find_uncertain(self, found: dict[bytes, FileVersion | None]) -> dict[str, str]:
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
        return {
            display_path(name): reason for name, reason in reasons.items() if name in self._files
        }

    def _moved_from(
        self, names: list[bytes], found: dict[bytes, FileVersion | None]
    ) -> list[bytes]:
        """Return the files that were given a content which one of `names` no longer has."""
        gone = {
            content
            for name in names
            if (first := self._file_histories[name][0].before)
            and not is_same_version(found[name], first)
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

    def _plan_parent_folders(self, name: bytes, wanted: FileVersion) -> None:
        mode = self._mode(name)
        if mode and stat.S_ISDIR(mode) != wanted.is_folder and not self._is_removed(name):
            self._add_blocked_conflict(name)
        for folder in parent_folders(name):
            if stat.S_ISDIR(mode := self._mode(folder)):
                if self._is_removed(folder):
                    del self._folders[folder]
            elif mode and not self._is_removed(folder):
                self._add_blocked_conflict(folder)
            else:
                self._folders.setdefault(folder, FileChange(folder, None, _PLAIN_FOLDER))

    def _is_removed(self, name: bytes) -> bool:
        steps = self._folders if stat.S_ISDIR(self._mode(name)) else self._files
        return name in steps and steps[name].after is None

    def _mode(self, name: bytes) -> int:
        """Return the path's mode, or 0 if nothing is there.

        Where case is ignored, as on macOS, a file renamed from `a` to `A` is still found as `a`.
        That counts as nothing, or it would be removed as if `a` were already restored.
        """
        if (status := self._status(name)) is None:
            return 0
        made = self._spellings.get(_casefold_name(name), set())
        twins = (self._status(twin) for twin in made if name not in made)
        return 0 if any(it and os.path.samestat(it, status) for it in twins) else status.st_mode

    def _add_blocked_conflict(self, name: bytes) -> None:
        self._conflicts.setdefault(
            name, RestoreConflict(display_path(name), "something else is in the way")
        )

    def _add_edit_conflict(
        self, name: bytes, reason: str, left: FileVersion | None, found: FileVersion | None
    ) -> None:
        path = display_path(name)
        places = {path, *(f"{display_path(folder)}/" for folder in parent_folders(name))}
        if self._uncovered & places and restore_unit(path) == path:
            self._uncovered.add(path)  # The agent did it, in a way that could not be recorded.
        else:
            diff = self._diff(path, left, found) if len(self._conflicts) < MAX_DIFFS else ""
            self._conflicts[name] = RestoreConflict(path, reason, diff)

    def _diff(self, path: str, left: FileVersion | None, found: FileVersion | None) -> str:
        old, new = self._disk.text(left), self._disk.text(found)
        header = f"--- {path if left else os.devnull}\n+++ {path if found else os.devnull}\n"
        if left and found and left.mode != found.mode:
            header = f"old mode {left.mode:o}\nnew mode {found.mode:o}\n{header}"
        if old is not None and new is not None:
            return header + diff_between(old, new).hunks
        if left and found and left.digest == found.digest:
            return header
        return header + "Binary or large files differ\n"


def _group_by_name(changes: Iterable[FileChange]) -> dict[bytes, list[FileChange]]:
    histories = defaultdict(list)
    for change in changes:
        histories[change.name].append(change)
    return histories


def _casefold_name(name: bytes) -> str:
    return unicodedata.normalize("NFD", os.fsdecode(name)).casefold()


class RestoreConflictError(NeoError):
    """Someone else changed files that were to be restored."""


def apply_restore_plan(disk: WorkspaceFiles, asked: RestorePlan) -> ChangeSet:
    to_take_back = ChangeSet(asked.files, asked.folders).inverse
    checked = asked if asked.conflicts else RestorePlanner(disk, [to_take_back]).plan()
    if checked.conflicts:
        first, *others = checked.conflicts
        more = f" (and {len(others)} more)" if others else ""
        raise RestoreConflictError(f"Nothing was restored. {first.path}{more}: {first.reason}.")
    done = ChangeSet(checked.files, checked.folders)
    disk.store.flush()
    keep_links(disk.store, done)
    try:
        _apply_steps(disk, checked)
    except (OSError, NeoError) as error:
        cause = error.strerror if isinstance(error, OSError) else str(error).rstrip(".")
        outcome = "Some files were restored; fix the cause and try again to finish."
        with suppress(OSError, NeoError):
            if not (back := RestorePlanner(disk, [done]).plan()).conflicts:
                _apply_steps(disk, back)
                outcome = "Nothing was changed."
        raise NeoError(f"Cannot restore the files: {cause}. {outcome}") from None
    disk.store.links.release_restored(file.after.link for file in done.files if file.after)
    return done


def _apply_steps(disk: WorkspaceFiles, steps: RestorePlan) -> None:
    modes = {it.name: it.before.mode for it in steps.folders if it.before}
    try:
        for name, mode in modes.items():  # Nothing could be written in a read-only folder.
            disk.set_folder_mode(name, mode | stat.S_IRWXU)
        for step in (*steps.files, *reversed(steps.folders)):
            if step.before and not step.after:
                disk.remove(step.name, step.before)
        for step in steps.folders:
            if step.after and not step.before:
                disk.make_folder(step.name, step.after)
        for step in steps.files:
            if step.after:
                disk.write(step.name, step.after)
        modes = {it.name: it.after.mode for it in steps.folders if it.after}
    finally:
        for name, mode in reversed(modes.items()):
            with suppress(FileNotFoundError, NotADirectoryError):  # removed before a failure
                disk.set_folder_mode(name, mode)
