"""Which branch is checked out, read from git's own files."""

import os
from pathlib import Path

from neo_tui.config.paths import Project
from neo_tui.repo.git import Git

LOCAL_REF_PREFIX = "refs/heads/"
REBASE_FOLDERS = ("rebase-merge", "rebase-apply")


def current_branch(project: Project) -> str:
    """Return the branch's name for display, a short hash if detached, or "" outside git."""
    head = read_head(project)
    name = head.removeprefix(LOCAL_REF_PREFIX) if head.startswith(LOCAL_REF_PREFIX) else head[:7]
    return os.fsencode(name).decode(errors="replace")


def read_head(project: Project) -> str:
    """Return the current branch's full name, even during a rebase, or else HEAD's commit."""
    if project.git_dir is None:
        return ""
    for folder in REBASE_FOLDERS:
        if (rebased := _read(project.git_dir / folder / "head-name")).startswith(LOCAL_REF_PREFIX):
            return rebased
    head = _read(project.git_dir / "HEAD").removeprefix("ref: ")
    if head != f"{LOCAL_REF_PREFIX}.invalid":
        return head
    git = Git(project.root)  # The refs are in a reftable, which only git can read.
    named = git.lines("symbolic-ref", "--quiet", "HEAD", may_miss=True)
    return (named or git.lines("rev-parse", "HEAD"))[0]


def _read(path: Path) -> str:
    try:
        return os.fsdecode(path.read_bytes().strip())
    except OSError:
        return ""
