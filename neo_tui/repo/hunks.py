"""The hunks of a unified diff: making them, and reading them back as numbered lines."""

import os
import re
import tempfile
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from neo_tui.repo.git import Git

# No setting may change the format, or convert line ends before they are compared.
_UNCONFIGURED = {"GIT_CONFIG_NOSYSTEM": "1", "GIT_CONFIG_GLOBAL": os.devnull, "GIT_DIR": os.devnull}
_HEADER = re.compile(r"@@ -(\d{1,12})(,0)?(?:,\d+)? \+(\d{1,12})(,0)?(?:,\d+)? @@ ?(.*)")


class Diff(Struct, frozen=True):
    hunks: str
    added: int
    removed: int


class DiffLine(Struct, frozen=True, gc=False):  # A long file is 100,000 of these.
    """On the side that lacks it, a line has the number of the next one."""

    sign: str
    old: int
    new: int
    text: str
    ended: bool = True  # by a newline


class Hunk(NamedTuple):
    lines: tuple[DiffLine, ...]
    heading: str = ""  # the definition that git finds above it


@lru_cache(maxsize=1)  # An edit is planned twice: to ask about it, and to make it.
def diff_between(before: bytes, after: bytes) -> Diff:
    hunks = hunks_between([(before, after)])[0].decode(errors="replace").replace("\r\n", "\n")
    return Diff(hunks, hunks.count("\n+"), hunks.count("\n-"))


def hunks_between(pairs: Sequence[tuple[bytes, bytes]]) -> list[bytes]:
    """By git, since `difflib` is quadratic when a long file changes in many places."""
    with tempfile.TemporaryDirectory() as folder:
        for side, name in enumerate(("before", "after")):
            Path(folder, name).mkdir()
            for number, pair in enumerate(pairs):
                Path(folder, name, str(number)).write_bytes(pair[side])
        git = Git(Path(folder), _UNCONFIGURED)
        patch = git.run("diff", "--no-index", "--text", "before", "after", may_miss=True)
    found = [b""] * len(pairs)
    for section in re.split(rb"(?m)^diff --git a/before/", patch)[1:]:
        found[int(section.partition(b" ")[0])] = b"".join(section.partition(b"@@")[1:])
    return found


def parse_hunks(diff: str) -> list[Hunk]:
    """Of one file's diff, with or without its header."""
    hunks: list[tuple[list[DiffLine], str]] = []
    lines: list[DiffLine] | None = None
    old = new = 0
    for line in diff.removesuffix("\n").split("\n"):
        sign = line[:1] or " "
        if header := _HEADER.match(line):
            # A side with no lines is numbered by the line before.
            old, new = int(header[1]) + bool(header[2]), int(header[3]) + bool(header[4])
            hunks.append((lines := [], header[5]))
        elif lines is not None and sign in "+- ":
            lines.append(DiffLine(sign, old, new, line[1:]))
            old += sign != "+"
            new += sign != "-"
        elif lines and sign == "\\":
            lines[-1] = replace(lines[-1], ended=False)
        else:
            lines = None
    return [Hunk(tuple(lines), heading) for lines, heading in hunks if lines]


def lines_of(content: bytes) -> list[str]:
    """Numbered as git numbers them: only a newline ends one."""
    text = content.decode("utf-8-sig", "replace").replace("\r\n", "\n")
    return text.removesuffix("\n").split("\n") if text else []
