"""Put a run's own work on the user's current branch. The outcome is known before a file changes."""

import os
from contextlib import suppress
from enum import StrEnum
from pathlib import Path, PurePath

from msgspec import Struct
from msgspec.structs import replace

from neo_tui.config.errors import NeoError, UsageError
from neo_tui.config.paths import Place
from neo_tui.config.wording import counted
from neo_tui.repo.branch import REBASE_FOLDERS, current_branch
from neo_tui.repo.files import SUBMODULE_MODE
from neo_tui.repo.fork_point import resolve
from neo_tui.repo.git import Git
from neo_tui.repo.git_config import require_unchanged_programs
from neo_tui.runs.clone.checkout import Checkout, check_out, locked
from neo_tui.runs.clone.start import Start
from neo_tui.runs.clone.trees import (
    Conflict,
    changed,
    combine,
    copy_of_index,
    descends,
    filtered_among,
    is_on_disk,
    listed,
    stage,
    tree_of,
)
from neo_tui.runs.clone.work import own_commits

_UNDER_WAY = (*REBASE_FOLDERS, "MERGE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD")


class How(StrEnum):
    COMMITS = "commits"
    SQUASH = "squash"
    APPLY = "apply"  # left uncommitted


class Merged(Struct, frozen=True):
    how: How | None  # as it was done, which may not be as it was asked; None: nothing was to do
    files: tuple[str, ...]
    summary: str


def merge(start: Start, folder: Path, how: How = How.COMMITS, message: str = "") -> Merged:
    """Merge into the worktree at `folder`. `message` is for a squashed commit.

    Work that builds on changes that are still uncommitted can only join them, so it is applied.
    """
    place = Place.at(folder)
    require_own_repository(start, place)
    with locked(place) as git:
        return _merge(start, place, git, how, message)


def require_own_repository(start: Start, place: Place) -> None:
    if place.git_dir is None or str(place.repository) != start.repository:
        raise UsageError(f"This run belongs to {start.repository}. Merge it from there.")


def _merge(start: Start, place: Place, git: Git, how: How, message: str) -> Merged:
    head = _ready_head(place, git)
    refs = start.refs()
    tip = refs.get("tip", start.base)
    if not (touched := changed(git, start.base, tip)):
        return Merged(None, (), "The run has changed nothing.")
    require_unchanged_programs(place.root, touched)

    with copy_of_index(git) as scratch:
        now = _files_now(scratch, touched)
        since = _not_yet_merged(git, start.base, refs.get("merged"), now)
        result = _with_work(git, since, now, tip)
        if not (files := changed(git, now, result)):
            return Merged(None, (), "The run's work is already here.")
        in_the_way = _untracked_in_the_way(scratch, changed(git, now, result, "--diff-filter=A"))
    staged = git.records("diff-index", "--cached", "--name-only", head, "--")
    dirty = (files | changed(git, since, tip)) & {*changed(git, head, now), *staged}
    if overlap := ((dirty & files) - changed(git, start.origin, since)) | in_the_way:
        raise Conflict(
            f"Nothing was merged: the run changed {listed(overlap)}, where you have "
            "uncommitted work. Commit it or move it away, then merge again."
        )
    why = "" if how is How.APPLY else _why_no_commit(git, files, dirty)
    if how is How.APPLY or why:
        how, commit = How.APPLY, None
        summary = f"Changed {counted(len(files), 'file')}, uncommitted{why}."
    else:
        how, made = _commit(start, git, head, since, tip, how, message)
        commit = made[-1]
        summary = f"Merged {counted(len(made), 'commit')} into {current_branch(place)}."
    summary += _moved_submodules(git, now, result)
    check_out(git, Checkout(head, now, result, commit, start.ref("merged"), tip))
    return Merged(how, tuple(sorted(files)), summary)


def _ready_head(place: Place, git: Git) -> str:
    assert place.git_dir
    if any((place.git_dir / n).exists() for n in _UNDER_WAY) or git.run("ls-files", "--unmerged"):
        raise NeoError("Git is in the middle of a merge or rebase. Finish that, then merge again.")
    if not (head := resolve(git, "HEAD")):
        raise NeoError("This branch has no commits yet. Switch to another, then merge again.")
    return head


def _files_now(scratch: Git, touched: set[str]) -> str:
    """The tree of the tracked files as they are on disk, and of any other that the run has too."""
    scratch.run("update-index", "-q", "--refresh", may_miss=True)
    present = {name for name in touched if is_on_disk(scratch.folder / name)}
    stage(scratch, present.union(scratch.records("diff-files", "--name-only")))
    return scratch.lines("write-tree")[0]


def _not_yet_merged(git: Git, base: str, merged: str | None, now: str) -> str:
    """Where the new work begins. An earlier merge counts unless it has been undone."""
    if merged:
        with suppress(Conflict):
            if combine(git, base, now, merged) == now:
                return merged
    return base


def _with_work(git: Git, since: str, ours: str, tip: str) -> str:
    try:
        return combine(git, since, ours, tip)
    except Conflict as names:
        raise Conflict(
            f"Nothing was merged: the run's work conflicts with yours in {names}. To settle it by "
            f"hand, commit your work and run `git cherry-pick {since[:12]}..{tip[:12]}`."
        ) from None


def _untracked_in_the_way(scratch: Git, added: set[str]) -> set[str]:
    """Git would write over those that are ignored."""
    parents = {str(parent) for name in added for parent in PurePath(name).parents}
    paths = {name: scratch.folder / name for name in parents}
    blocking = {name for name, path in paths.items() if path.is_symlink() or path.is_file()}
    blocking |= {name for name in added if os.path.lexists(scratch.folder / name)}
    literal = [f":(literal){name}" for name in blocking]
    return set(scratch.records("ls-files", "--others", "--", *literal)) if literal else set()


def _why_no_commit(git: Git, files: set[str], dirty: set[str]) -> str:
    if dirty:
        return f", as it builds on your uncommitted work in {listed(dirty)}"
    if filtered := filtered_among(git, files):
        return f", so that your own commit puts {listed(filtered)} through its git filter"
    return ""


def _moved_submodules(git: Git, old: str, new: str) -> str:
    records = git.records("diff-tree", "-r", old, new, "--")
    entries = zip(map(str.split, records[::2]), records[1::2], strict=True)
    return "".join(
        f" The run has {listed([name])} at {commit[:12]}: check that out there yourself."
        for (_, mode, _, commit, _), name in entries
        if mode == SUBMODULE_MODE
    )


def _commit(
    start: Start, git: Git, head: str, since: str, tip: str, how: How, message: str
) -> tuple[How, list[str]]:
    """Make the commits to put on top of `head`, oldest first. No ref or file changes."""
    tree = _with_work(git, since, head, tip)
    made = _replay(git, head, since, tip) if how is How.COMMITS else []
    if (
        not made or tree_of(git, made[-1]) != tree
    ):  # A step on the way conflicts; the whole does not.
        subjects = [commit.subject for commit in reversed(own_commits(start))]
        text = message or "\n\n".join(subjects) or f"Merge {start.branch}"
        how = How.SQUASH
        made = git.lines(
            "commit-tree", "-p", head, tree, stdin=f"{text}\n".encode(errors="replace")
        )
    return how, made


def _replay(git: Git, head: str, since: str, tip: str) -> list[str]:
    """Each of the run's commits on top of `head`, oldest first, or none if one conflicts."""
    commits = git.lines("rev-list", "--reverse", "--first-parent", f"{since}..{tip}", "--")
    if head == since and descends(git, tip, head):
        return commits
    made = [head]
    for previous, commit in zip([since, *commits], commits, strict=False):
        try:
            tree = combine(git, previous, made[-1], commit)
        except Conflict:
            return []
        if tree != tree_of(git, made[-1]):
            shape = ("--date=raw", "--format=format:%an%x00%ae%x00%ad%x00%B")
            *author, text = git.run("log", "-1", *shape, commit, "--").split(b"\0", 3)
            names = ("GIT_AUTHOR_NAME", "GIT_AUTHOR_EMAIL", "GIT_AUTHOR_DATE")
            by = replace(git, env=dict(zip(names, map(os.fsdecode, author), strict=True)))
            made += by.lines("commit-tree", "-p", made[-1], tree, stdin=text)
    return made[1:]
