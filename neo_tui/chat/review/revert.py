"""Take one hunk back out of a file in the working tree, and touch no other byte."""

import io
import os
import re
from pathlib import Path
from typing import Literal

from neo_tui.chat.review.subjects import read_file
from neo_tui.config.errors import NeoError
from neo_tui.repo.diff import ChangedFile, DiffLine, FileStatus, Hunk
from neo_tui.repo.git import Git
from neo_tui.tools.file_io import write

_SPECIAL_MODE = re.compile(r"^(?:index \S+|\w[\w ]* mode) 1[26]0000$", re.MULTILINE)
_BLOBS = re.compile(r"^index (?P<old>\w+)\.\.(?P<new>\w+)", re.MULTILINE)


def is_link(file: ChangedFile) -> bool:
    """Return whether a file is a symlink or a submodule, whose diff shows only its target."""
    return bool(_SPECIAL_MODE.search(file.diff))


def revert_hunk(root: Path, file: ChangedFile, hunk: Hunk) -> None:
    """Revert a hunk. That removes a file that was added, and restores one that was deleted."""
    path = root.resolve() / file.path
    if is_link(file) or path.resolve() != path:
        raise NeoError(f"{file.path} is a link or a submodule, so it has no lines to revert.")
    exists = os.path.lexists(path)
    if exists == (file.status is FileStatus.DELETED):
        raise _file_changed_error(file)
    content = _reverse_hunk(root, file, hunk, read_file(root, file.path) if exists else b"")
    if file.status is FileStatus.ADDED:
        path.unlink()
        return
    write(path, content)
    if "\ndeleted file mode 100755\n" in f"\n{file.diff}":
        mode = path.stat().st_mode
        path.chmod(mode | (mode & 0o444) >> 2)


def _reverse_hunk(root: Path, file: ChangedFile, hunk: Hunk, content: bytes) -> bytes:
    lines = io.BytesIO(content).readlines()
    expected = [_encode_line(line) for line in hunk.lines if line.sign != "-"]
    start = hunk.lines[0].new - 1
    # A hunk that ends with a change ends the file, which must not have grown since.
    stop = start + len(expected) if hunk.lines[-1].sign == " " else len(lines)
    found = b"".join(lines[start:stop])
    if blob := _blob_of_lossy_diff(file, "new"):
        (now,) = Git(root).lines("hash-object", "--", file.path)
        if not now.startswith(blob):
            raise _file_changed_error(file)
        found = found.decode(errors="replace").encode()
    # With `autocrlf`, git compares the file as it would store it.
    converted = found != b"".join(expected)
    if converted and found.replace(b"\r\n", b"\n") != b"".join(expected):
        raise _file_changed_error(file)

    removed, current = _removed_lines(root, file, hunk), iter(lines[start:stop])
    restored = []
    for line in hunk.lines:
        if line.sign == "-":
            old = removed[line.old]
            restored.append(re.sub(rb"\r?\n", b"\r\n", old) if converted else old)
        elif (kept := next(current)) and line.sign == " ":
            restored.append(kept)
    return b"".join([*lines[:start], *restored, *lines[stop:]])


def _removed_lines(root: Path, file: ChangedFile, hunk: Hunk) -> dict[int, bytes]:
    if blob := _blob_of_lossy_diff(file, "old"):
        return dict(enumerate(io.BytesIO(Git(root).run("cat-file", "blob", blob)), 1))
    return {line.old: _encode_line(line) for line in hunk.lines if line.sign == "-"}


def _blob_of_lossy_diff(file: ChangedFile, side: Literal["old", "new"]) -> str | None:
    """Return the blob of one side, if git's diff has lost bytes that are not UTF-8."""
    found = _BLOBS.search(file.diff) if "\ufffd" in file.diff else None
    return found[side] if found and found[side].strip("0") else None


def _encode_line(line: DiffLine) -> bytes:
    return line.text.encode(errors="surrogateescape") + (b"\n" if line.ended else b"")


def _file_changed_error(file: ChangedFile) -> NeoError:
    return NeoError(f"{file.path} has changed since this diff was made. Nothing was reverted.")
