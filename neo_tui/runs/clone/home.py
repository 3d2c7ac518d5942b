"""Bring a clone's commits into the user's repository, and from there to its remote."""

import os
import shlex
from collections.abc import Iterable
from pathlib import PurePath

from msgspec import Struct
from msgspec.structs import replace

from neo_tui.config.errors import NeoError
from neo_tui.repo.branch import LOCAL
from neo_tui.repo.git import Git, GitError, as_records
from neo_tui.repo.git_config import require_safe_connection
from neo_tui.runs.clone.clone import Clone
from neo_tui.runs.clone.start import Start, look_up_branch
from neo_tui.runs.clone.trees import (
    LARGE_FILE,
    TOO_LARGE,
    descends,
    filtered_among,
    listed,
    new_sizes,
)
from neo_tui.safety.secret_files import is_secret_file

ASIDE = "aside/"


class Home(Struct, frozen=True):
    tip: str  # the base, while the run has made no commit
    is_new: bool
    notes: tuple[str, ...] = ()


class Haul(Struct, frozen=True):
    """A bare pack crosses over, so the user's git never opens the clone, and checks each object."""

    heads: dict[str, str]
    commits: set[str]  # those, and the stashes
    pack: bytes


def bring_home(clone: Clone) -> Home:
    return receive(clone.start, gather(clone, at_home(clone.start)))


def at_home(start: Start) -> set[str]:
    return {start.base, *start.refs().values()}


def gather(clone: Clone, known: set[str]) -> Haul:
    """The clone's half of bringing it home."""
    git = clone.git()
    lines = git.lines("show-ref", "--head", "--heads", may_miss=True)
    heads = {name: commit for commit, _, name in (line.partition(" ") for line in lines)}
    commits, pack = {*heads.values(), *clone.stashes()}, b""
    if not heads:
        raise NeoError("The clone has lost its commits. Those that came home earlier are safe.")
    if new := commits - known:
        revisions = _as_lines([*new, *(f"^{commit}" for commit in known)])
        pack = git.run("pack-objects", "--revs", "--stdout", "--quiet", stdin=revisions)
    return Haul(heads, commits, pack)


def receive(start: Start, haul: Haul) -> Home:
    """Save every branch and stash of the clone, and put the run's branch on its newest work."""
    heads, commits, known = haul.heads, haul.commits, start.refs()
    if haul.pack:
        start.git.run("unpack-objects", "-q", "--strict", stdin=haul.pack)
    before = known.get("tip", start.base)
    tip = _choose_tip(start, heads) or before
    aside = _beyond(start.git, commits, tip, start.base)
    wanted = {ASIDE + commit: commit for commit in aside}
    if tip != before:
        wanted["tip"] = tip
    orders = [f"update {start.ref(n)} {c}" for n, c in wanted.items() if known.get(n) != c]
    orders += [f"delete {start.ref(n)}" for n in known if n.startswith(ASIDE) and n not in wanted]
    _update(start, orders)

    notes = []
    if tip != known.get("placed", start.base) and (why := place(start, tip, known.get("placed"))):
        notes.append(f"{start.branch} was left alone, as {why}. The work is at {start.ref('tip')}.")
    added = new_sizes(start.git, before, tip, "A") if tip != before else {}
    if large := [name for name, size in added.items() if size > LARGE_FILE]:
        notes.append(f"The agent has committed these, although {TOO_LARGE}: {listed(large)}.")
    if aside:
        notes.append(f"The run's stashes and other branches are kept under {start.ref(ASIDE)}.")
    return Home(tip, tip != before, tuple(notes))


def push(start: Start, remote: str | None = None, branch: str | None = None) -> str:
    """Send the work that has come home to the remote's branch, and name that. It never forces.

    A `branch` is one that the remote has already, at the run's start.
    """
    git, tip = replace(start.git, as_user=True), start.tip()
    if tip == start.base:
        raise NeoError("The run has made no commits, so there is nothing to push.")
    remote = remote or _remote(git, start.branch)
    there, branch = start.origin if branch else f"--remotes={remote}", branch or start.branch
    spec = f"{tip}:{LOCAL}{branch}"
    try:
        _check_fit_to_leave(start, tip, there)
        require_safe_connection(git.folder)
        git.run("push", "--no-follow-tags", "--recurse-submodules=no", "--", remote, spec)
    except NeoError as error:
        by_hand = shlex.join(["git", "push", remote, spec])
        raise NeoError(f"{error}\nThe work is safe here. To push it yourself: {by_hand}") from None
    return f"{remote}/{branch}"


def _choose_tip(start: Start, heads: dict[str, str]) -> str | None:
    """HEAD, unless the agent has only gone to look at an older commit or at another line."""
    head, own = heads.get("HEAD"), heads.get(LOCAL + start.branch)
    if not head or not own or head == own:
        return head or own
    git = start.git
    return head if descends(git, head, start.base) and not descends(git, own, head) else own


def _beyond(git: Git, commits: set[str], *tips: str) -> set[str]:
    if not (others := commits.difference(tips)):
        return set()
    revisions = _as_lines([*others, *(f"^{tip}" for tip in tips)])
    return others.intersection(git.lines("rev-list", "--stdin", stdin=revisions))


def place(start: Start, tip: str, placed: str | None) -> str | None:
    """Move the branch, or say why not."""
    branch = look_up_branch(start.git, start.branch)
    orders = [f"update {start.ref('placed')} {tip}"]
    if branch.commit != tip:
        if branch.checked_out:
            return "it is checked out"
        if branch.clash:
            return f"the branch {branch.clash} is in its way"
        if branch.commit != (placed or (start.origin if start.continues else None)):
            return "someone else has changed it"
        if start.continues and not descends(start.git, tip, start.origin):
            return "the run rewrote commits that were not its own"
        expected = branch.commit or "0" * len(tip)
        orders.append(f"update {LOCAL}{start.branch} {tip} {expected}")
    _update(start, orders)
    return None


def _update(start: Start, orders: list[str]) -> None:
    """All or none. The reflog keeps what the agent has amended or reset away."""
    if orders:
        options = ("--create-reflog", "-m", f"neo run {start.run_id}", "--stdin")
        start.git.run("update-ref", *options, stdin=_as_lines(["start", *orders, "commit"]))


def _remote(git: Git, branch: str) -> str:
    remotes = git.lines("remote")
    settings = (f"branch.{branch}.pushRemote", "remote.pushDefault", f"branch.{branch}.remote")
    named = [name for key in settings for name in git.lines("config", key, may_miss=True)]
    for name in (*named, "origin", *(remotes if len(remotes) == 1 else ())):
        if name in remotes:
            return name
    raise GitError(
        f"There is no remote to push {branch} to. Add one named origin, or set remote.pushDefault."
    )


def _check_fit_to_leave(start: Start, tip: str, there: str) -> None:
    git = start.git

    def touched(kinds: str, *revisions: str) -> set[str]:
        commits = git.run("rev-list", tip, "--not", *revisions, "--")
        options = ("--stdin", "-r", "-c", "--root", "--no-commit-id", "--name-only")
        return set(git.records("diff-tree", *options, f"--diff-filter={kinds}", stdin=commits))

    added = touched("A", start.origin, "--remotes")
    asked = as_records(f"./{name}" for name in added if (git.folder / name).is_file())
    ignored = git.records("check-ignore", "--stdin", stdin=asked, may_miss=True)
    private = {name.removeprefix("./") for name in ignored}
    if private := private | {name for name in added if is_secret_file(PurePath(name))}:
        raise NeoError(f"Not pushed, as these may be private: {listed(private)}.")
    # Git LFS uploads from a hook, and a file that was to be encrypted would leave in the clear.
    if git.filters() and (filtered := filtered_among(git, touched("AM", there))):
        raise NeoError(f"Not pushed, as these need a git filter: {listed(filtered)}.")


def _as_lines(lines: Iterable[str]) -> bytes:
    return os.fsencode("".join(f"{line}\n" for line in lines))
