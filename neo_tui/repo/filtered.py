"""Keep a diff right for files that git stores through a filter, as Git LFS does.

Neo runs no filters, so what such a file holds on disk cannot be compared with what is stored.
"""

import hashlib
import os
import re
from pathlib import Path

from neo_tui.repo.git import Git, as_records

_LFS_POINTER = re.compile(rb"version https://git-lfs\S+\noid sha256:(\w{64})\nsize (\d+)\n")


def pin_filtered(git: Git) -> list[str]:
    """Make diffs take filtered files as they are staged, and name those that may have been edited
    since. This writes the index, so `git` must have one of its own."""
    if not (filters := git.filters()):
        return []
    marked = git.records("ls-files", "--stage", "--", ".", ":(exclude,attr:!filter)")
    entries = (record.partition("\t") for record in marked)
    blobs = {path: info.split()[1] for info, _, path in entries if info.endswith(" 0")}
    answers = git.records("check-attr", "--stdin", "filter", stdin=as_records(blobs))
    pinned = {
        path
        for path, name in zip(answers[::3], answers[2::3], strict=True)
        if name in filters and os.path.isfile(git.folder / path)  # noqa: PTH113 (never raises)
    }
    if not pinned:
        return []
    touched = [path for path in git.records("diff-files", "--name-only") if path in pinned]
    git.run("update-index", "--assume-unchanged", "-z", "--stdin", stdin=as_records(pinned))
    stored = _read_blobs(git, [blobs[path] for path in touched])
    return [
        path
        for path, content in zip(touched, stored, strict=True)
        if not _stands_for(content, git.folder / path)
    ]


def _read_blobs(git: Git, blobs: list[str]) -> list[bytes]:
    output = git.run("cat-file", "--batch", stdin="".join(f"{b}\n" for b in blobs).encode())
    contents, position = [], 0
    for _ in blobs:
        start = output.index(b"\n", position) + 1
        size = output[position:start].split()[-1]
        if size == b"missing":  # from a partial clone
            contents.append(b"")
            position = start
        else:
            contents.append(output[start : start + int(size)])
            position = start + int(size) + 1
    return contents


def _stands_for(stored: bytes, path: Path) -> bool:
    size = path.stat().st_size
    if size == len(stored) and path.read_bytes() == stored:
        return True
    pointer = _LFS_POINTER.fullmatch(stored)
    if not pointer or int(pointer[2]) != size:
        return False
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest() == pointer[1].decode()
