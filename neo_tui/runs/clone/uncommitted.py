"""The user's uncommitted work at dispatch: take it along, or say that it stays behind."""

import os
from pathlib import Path, PurePath

from msgspec.structs import replace

from neo_tui.config.errors import UsageError
from neo_tui.config.wording import counted
from neo_tui.repo.changes import MAX_UNTRACKED
from neo_tui.repo.filtered import pin_filtered
from neo_tui.repo.git import Git, GitError
from neo_tui.runs.clone.trees import (
    TOO_LARGE,
    copy_of_index,
    filtered_among,
    is_large,
    listed,
    stage,
    tree_of,
)
from neo_tui.safety.secret_files import is_secret_file

CARRIED = "Uncommitted work, as it was when the run started"


def left_behind(root: Path, patience: float = 2) -> str:
    """A sentence on the work that a run without `--with-changes` does not get, or nothing.

    It looks at every file, so print the run's id first.
    """
    try:
        names = uncommitted(Git(root, timeout=patience))
    except GitError:
        return "Any uncommitted work stays behind. --with-changes takes it along."
    if not names:
        return ""
    files = counted(len(names), "file")
    return f"Uncommitted work in {files} stays behind: {listed(names)}. --with-changes takes it."


def uncommitted(git: Git, untracked: str = "normal") -> list[str]:
    """List the changed paths. `untracked` is as for `git status --untracked-files`."""
    options = ("--porcelain", "--no-renames", f"--untracked-files={untracked}")
    return [record[3:] for record in git.records("status", *options)]


def capture(git: Git, head: str) -> tuple[str, tuple[str, ...]]:
    """A commit of the files as they are now, or `head` if that is it, and what it leaves out."""
    if git.run("ls-files", "--unmerged"):
        raise UsageError("Some files have conflicts. Resolve them, or leave out --with-changes.")
    new = git.records("ls-files", "--others", "--exclude-standard")
    if len(new) > MAX_UNTRACKED:
        raise UsageError(
            f"--with-changes takes up to {MAX_UNTRACKED:,} untracked files, and there are "
            f"{len(new):,}. Ignore those that are no part of your work."
        )
    with copy_of_index(git) as scratch:
        filtered = {*pin_filtered(scratch), *filtered_among(git, new)}
        names = {*new, *scratch.records("diff-files", "--name-only")}
        reasons = {
            "they go through a git filter": filtered,
            "they may hold secrets": {name for name in new if is_secret_file(PurePath(name))},
            TOO_LARGE: {name for name in new if is_large(git.folder / name)},
            "they are repositories": {n for n in names if os.path.lexists(git.folder / n / ".git")},
        }
        stage(scratch, names.difference(*reasons.values()))
        tree = scratch.lines("write-tree")[0]
    notes = tuple(f"Not taken along, as {why}: {listed(x)}." for why, x in reasons.items() if x)
    if tree == tree_of(git, head):
        return head, notes
    signed = replace(git, settings=tuple(f"{k}={v}" for k, v in identity(git).items()))
    return signed.lines("commit-tree", "-p", head, "-m", CARRIED, tree)[0], notes


def identity(git: Git) -> dict[str, str]:
    """The settings that make commits the user's, or neo's where git does not know them."""
    try:
        ident = replace(git, as_user=True).lines("var", "GIT_AUTHOR_IDENT")[0]
    except GitError:
        ident = "neo <neo@localhost>"
    name, _, rest = ident.partition(" <")
    return {"user.name": name, "user.email": rest.partition(">")[0]}
