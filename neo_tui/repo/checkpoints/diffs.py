"""Show what some changes did to the files, as diffs."""

import os
import stat
from collections.abc import Sequence

from neo_tui.repo.checkpoints.disk import Disk
from neo_tui.repo.checkpoints.values import Change, FileChange, Version, same
from neo_tui.repo.diff import ChangedFile, Remark, Status
from neo_tui.repo.hunks import hunks_between


def diffs_since(disk: Disk, changes: Sequence[Change]) -> tuple[list[ChangedFile], bool]:
    steps = [file for change in changes for file in change.files]
    found = {step.name: step.before for step in reversed(steps)}
    left = {step.name: step.after for step in steps}
    now = {name: _file_at(disk, name, left[name]) for name in left}
    differing = [FileChange(name, found[name], now[name]) for name in sorted(now)]
    differing = [file for file in differing if not same(file.before, file.after)]
    texts = {file: pair for file in differing if (pair := _texts(disk, file))}
    hunks = dict(zip(texts, hunks_between(list(texts.values())), strict=True))
    edited_since = not all(same(now[name], left[name]) for name in left)
    return [_changed_file(file, hunks.get(file)) for file in differing], edited_since


def _file_at(disk: Disk, name: bytes, expected: Version | None) -> Version | None:
    version = disk.version(name, expected)
    return None if version and version.is_folder else version


def _texts(disk: Disk, file: FileChange) -> tuple[bytes, bytes] | None:
    """Nothing if either side is binary or too large."""
    old, new = disk.text(file.before), disk.text(file.after)
    return None if old is None or new is None else (old, new)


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
