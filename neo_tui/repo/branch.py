"""Which branch is checked out, read from git's own files."""

import os
from pathlib import Path

from neo_tui.config.paths import Place
from neo_tui.repo.git import Git

LOCAL = "refs/heads/"
REBASE_FOLDERS = ("rebase-merge", "rebase-apply")


def current_branch(place: Place) -> str:
    """For people: the branch, a short hash when detached, or nothing where there is no git."""
    head = read_head(place)
    name = head.removeprefix(LOCAL) if head.startswith(LOCAL) else head[:7]
    return os.fsencode(name).decode(errors="replace")


def read_head(place: Place) -> str:
    """The full name of the branch being worked on, even while it is rebased; else a commit."""
    if place.git_dir is None:
        return ""
    for folder in REBASE_FOLDERS:
        if (rebased := _read(place.git_dir / folder / "head-name")).startswith(LOCAL):
            return rebased
    head = _read(place.git_dir / "HEAD").removeprefix("ref: ")
    if head != f"{LOCAL}.invalid":
        return head
    git = Git(place.root)  # The refs are in a reftable, which only git can read.
    named = git.lines("symbolic-ref", "--quiet", "HEAD", may_miss=True)
    return (named or git.lines("rev-parse", "HEAD"))[0]


def _read(path: Path) -> str:
    try:
        return os.fsdecode(path.read_bytes().strip())
    except OSError:
        return ""
