"""Show what some changes did to the files, as diffs."""

import os
import stat
from collections.abc import Sequence

from neo_tui.repo.checkpoints.disk import Disk
from neo_tui.repo.checkpoints.values import Change, FileChange, Version
from neo_tui.repo.diff import MAX_TEXT_MB, ChangedFile, Remark, Status
from neo_tui.repo.hunks import hunks_between


def diffs_since(disk: Disk, changes: Sequence[Change]) -> tuple[list[ChangedFile], bool]:
    steps = [file for change in changes for file in change.files]
    found = {step.name: step.before for step in reversed(steps)}
    left = {step.name: step.after for step in steps}
    now = {name: _file_at(disk, name) for name in left}
    differing = [FileChange(name, found[name], now[name]) for name in sorted(now)]
    differing = [file for file in differing if file.before != file.after]
    texts = {file: pair for file in differing if (pair := _texts(disk, file))}
    hunks = dict(zip(texts, hunks_between(list(texts.values())), strict=True))
    return [_changed_file(file, hunks.get(file)) for file in differing], now != left


def _file_at(disk: Disk, name: bytes) -> Version | None:
    version = disk.version(name)
    return None if version and version.is_folder else version


def _texts(disk: Disk, file: FileChange) -> tuple[bytes, bytes] | None:
    """Nothing if either side is binary or too large."""
    sides = (file.before, file.after)
    if any(side and not side.digest for side in sides):
        return None
    old, new = (disk.store.get(side.digest) if side else b"" for side in sides)
    is_text = all(len(side) <= MAX_TEXT_MB << 20 and b"\0" not in side for side in (old, new))
    return (old, new) if is_text else None


def _changed_file(file: FileChange, hunks: bytes | None) -> ChangedFile:
    """With the lines about modes that git would write."""
    old, new = (_git_mode(side) for side in (file.before, file.after))
    status, header = Status.MODIFIED, f"old mode {old}\nnew mode {new}\n"
    if not old:
        status, header = Status.ADDED, f"new file mode {new}\n"
    elif not new:
        status, header = Status.DELETED, f"deleted file mode {old}\n"
    elif old == new:
        header = f"same mode {new}\n"
    text = (hunks or b"").decode(errors="surrogateescape")  # so that a hunk can be reverted
    return ChangedFile(
        os.fsdecode(file.name),
        status,
        added=text.count("\n+"),
        removed=text.count("\n-"),
        diff=header + text,
        remarks=frozenset([Remark.BINARY] if hunks is None else []),
    )


def _git_mode(version: Version | None) -> str:
    if version is None:
        return ""
    if stat.S_ISLNK(version.mode):
        return "120000"
    return "100755" if version.mode & stat.S_IXUSR else "100644"
