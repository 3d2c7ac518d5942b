"""Compare the files as they are now with a commit, and split the result by file."""

import os
import re
from enum import Enum, StrEnum, auto

from msgspec import Struct
from msgspec.structs import replace

from neo_tui.config.printable import printable_path
from neo_tui.repo.git import Git

MAX_TEXT_MB = 16
_SETTINGS = (
    "core.quotePath=false",
    f"core.bigFileThreshold={MAX_TEXT_MB}m",
    "diff.suppressBlankEmpty=false",
)
_QUOTED_BY_GIT = re.compile(r'[\x00-\x1f\x7f"\\]')


class Status(StrEnum):
    ADDED = "A"
    DELETED = "D"
    MODIFIED = "M"
    RENAMED = "R"
    RETYPED = "T"  # such as a file that became a link


class Remark(Enum):
    """What a file's diff does not tell."""

    BINARY = auto()  # or over MAX_TEXT_MB
    UNTRACKED = auto()
    CONFLICTED = auto()
    FILTERED = auto()  # it may have unstaged edits, which only its git filter could show
    REPOSITORY = auto()  # a repository of its own, with uncommitted work that is not shown


class ChangedFile(Struct, frozen=True):
    path: str  # from the root
    status: Status
    old_path: str | None = None  # before a rename
    added: int = 0
    removed: int = 0
    diff: str = ""
    remarks: frozenset[Remark] = frozenset()


def diff_files(git: Git, commit: str, later: str | None = None) -> list[ChangedFile]:
    """Each file of the index, or of a `later` commit, that differs from `commit`."""
    git = replace(git, settings=(*git.settings, *_SETTINGS))
    # Unlike `git diff`, this command pays no heed to how the user likes diffs to look.
    options = ("--raw", "-z", "--patch", "--histogram", "--find-renames", "-l1000")
    command, *ends = ("diff-tree", "-r", commit, later) if later else ("diff-index", commit)
    listing, _, patch = git.run(command, *options, *ends, "--").partition(b"\0\0")
    sections: dict[str, bytes] = {}
    for section in re.split(rb"\n(?=diff --git )", patch.removesuffix(b"\n")):
        header = os.fsdecode(section.partition(b"\n")[0])
        sections[header] = sections.get(header, b"") + section + b"\n"  # A retyped file has two.

    files = []
    fields = iter(os.fsdecode(listing).split("\0") if listing else ())
    for summary in fields:
        status = Status(summary.rpartition(" ")[2][0])
        old = next(fields)
        new = next(fields) if status is Status.RENAMED else old
        names = (printable_path(name, _QUOTED_BY_GIT) for name in (f"a/{old}", f"b/{new}"))
        # A file that was only touched is listed, but has no section.
        if found := sections.get(f"diff --git {' '.join(names)}"):
            files.append(_changed_file(new, status, old, found))
    return files


def _changed_file(path: str, status: Status, old_path: str, section: bytes) -> ChangedFile:
    diff = section.decode(errors="replace")
    hunks = "".join(part.partition("\n@@")[2] for part in diff.split("\ndiff --git "))
    return ChangedFile(
        path,
        status,
        old_path if old_path != path else None,
        added=hunks.count("\n+"),
        removed=hunks.count("\n-"),
        diff=diff,
        remarks=frozenset([Remark.BINARY] if "\nBinary files " in diff else []),
    )
