"""Find the commit at which the current branch's own work begins."""

import os
import shlex
from enum import Enum

from msgspec import Struct

from neo_tui.config.errors import NeoError, suggest
from neo_tui.repo.branch import LOCAL
from neo_tui.repo.git import Git
from neo_tui.repo.stack import find_parents

_REMOTE = "refs/remotes/"
_USUAL_DEFAULTS = ("main", "master", "trunk")
_OTHER_DEFAULTS = ("develop", "development", "dev")  # Often these are merged into a usual one.
# Where CI services name the branch that a pull request is to be merged into.
_TARGET_VARIABLES = (
    "GITHUB_BASE_REF",
    "CI_MERGE_REQUEST_TARGET_BRANCH_NAME",  # GitLab
    "BITBUCKET_PR_DESTINATION_BRANCH",
    "BUILDKITE_PULL_REQUEST_BASE_BRANCH",
    "SYSTEM_PULLREQUEST_TARGETBRANCH",  # Azure Pipelines
    "CHANGE_TARGET",  # Jenkins
)


class NoBase(NeoError):
    """The repository lacks what is needed to tell where the branch's own work begins."""


class Reason(Enum):
    """Why a base was chosen."""

    GIVEN = "the base that was asked for"
    DEFAULT = "the default branch"
    TARGET = "the branch that CI names as the pull request's target"
    STACKED = "the branch that this one is stacked on"
    UNPUSHED = "this branch's remote twin, so this is the work not yet pushed"
    UNCOMMITTED = "this is the default branch, and it has no remote twin"
    UNRELATED = "it shares no history with this branch, so every file is new"
    UNBORN = "there are no commits yet, so every file is new"


class ForkPoint(Struct, frozen=True):
    base: str  # as people name it, such as `origin/main`
    commit: str | None  # None: all of history is this branch's own
    reason: Reason


class _Branch(Struct, frozen=True):
    upstream: str
    target: str  # what a symbolic ref, such as `origin/HEAD`, points at


def find_fork_point(git: Git, head: str, base: str | None = None) -> ForkPoint:
    """Return the nearest fork from `base`, else from the default branch or the one stacked on.

    Raises `NoBase` if there is none, since a guess could make real work look like no changes.
    """
    # While a merge is under way, the files already hold what it brings in.
    tips = [commit for name in ("HEAD", "MERGE_HEAD") if (commit := resolve(git, name))]
    if not tips:
        return ForkPoint("an empty tree", None, Reason.UNBORN)
    branches = _read_branches(git)
    if base is not None:
        return _fork_from(git, tips, _given(git, base, branches), Reason.GIVEN)

    default = _default_branch(git, head, branches)
    if default != head:
        reason = Reason.TARGET if _ci_target() else Reason.DEFAULT
        fork = _fork_from(git, tips, _with_twins(default, branches), reason)
        if fork.commit is None:
            return fork
        others = [ref for ref in branches if ref.startswith(LOCAL) and ref not in (head, default)]
        parents = find_parents(git, head, tips, fork.commit, others)
        stacked = [ForkPoint(_short(ref), commit, Reason.STACKED) for ref, commit in parents]
        return _nearest(git, tips, [fork, *stacked])
    if twins := _twins(head, branches):
        return _fork_from(git, tips, twins[:1], Reason.UNPUSHED)
    return ForkPoint("HEAD", tips[0], Reason.UNCOMMITTED)


def find_default_branch(git: Git, head: str) -> tuple[str, str] | None:
    """Return the name and the commit of the branch that others are compared with, if known."""
    branches = _read_branches(git)
    try:
        default = _default_branch(git, head, branches)
    except NoBase:
        return None
    return _short(default), git.lines("rev-parse", _with_twins(default, branches)[0])[0]


def resolve(git: Git, name: str) -> str | None:
    """The commit that a name stands for, if any."""
    arguments = ("--verify", "--quiet", "--end-of-options", f"{name}^{{commit}}")
    found = git.lines("rev-parse", *arguments, may_miss=True)
    return found[0] if len(found) == 1 else None  # A range prints both of its ends.


def _read_branches(git: Git) -> dict[str, _Branch]:
    """Local and remote branches by full name, those of `origin` first."""
    lines = git.lines("for-each-ref", "--format=%(refname) %(upstream) %(symref)", LOCAL, _REMOTE)
    lines.sort(key=lambda line: not line.startswith(f"{_REMOTE}origin/"))
    rows = (line.split(" ") for line in lines)
    return {ref: _Branch(upstream, target) for ref, upstream, target in rows}


def _given(git: Git, base: str, branches: dict[str, _Branch]) -> list[str]:
    """A branch stands for its remote twins too, since the local one is often stale."""
    if base != "HEAD" and (refs := _with_twins(LOCAL + base, branches)):
        return refs
    if base.isprintable() and not base.startswith("^") and resolve(git, base):
        return [base]
    _refuse_if_shallow(git, repr(base))
    raise NeoError(
        f"No branch, tag or commit is named {base!r}.{suggest(base, map(_short, branches))}"
    )


def _default_branch(git: Git, head: str, branches: dict[str, _Branch]) -> str:
    """Return its full local name, though it may exist only on a remote."""
    known = {_as_local(ref) for ref, each in branches.items() if not each.target}
    if target := _ci_target():
        if LOCAL + target not in known:
            raise _missing(git, f"{target}, the pull request's target")
        return LOCAL + target

    named = (each.target for ref, each in branches.items() if ref.startswith(_REMOTE))
    remote_head = next((ref for ref in named if ref in branches), "")
    # The HEAD of a repository on this machine says only which branch was checked out there.
    if remote_head and not (_as_local(remote_head) == head and _is_on_disk(git, remote_head)):
        return _as_local(remote_head)
    if usual := next((name for name in _USUAL_DEFAULTS if LOCAL + name in known), None):
        return LOCAL + usual

    if len(known) <= 1 and _follows_one_branch(git):
        raise _missing(git, "the default branch")
    configured = git.lines("config", "init.defaultBranch", may_miss=True)
    candidates = [LOCAL + name for name in (*configured, *_OTHER_DEFAULTS)]
    if default := next(
        (ref for ref in (*candidates, _as_local(remote_head)) if ref in known), None
    ):
        return default
    if not (remote := _remote(git)) and known == {head}:
        return head
    remedy = "name it with `git config init.defaultBranch NAME`"
    if remote:
        set_head = shlex.join(["git", "remote", "set-head", remote, "--auto"])
        remedy = f"run `{_fetch_command(git)} && {set_head}`, or {remedy}"
    raise NoBase(f"The default branch is not known, so there is no base. To mend that, {remedy}.")


def _ci_target() -> str:
    names = (os.environ.get(variable, "") for variable in _TARGET_VARIABLES)
    return next(filter(None, names), "").removeprefix(LOCAL)


def _is_on_disk(git: Git, ref: str) -> bool:
    """Return whether a remote branch comes from a folder, and not from a server."""
    remote = _short(ref).partition("/")[0]
    urls = git.lines("config", f"remote.{remote}.url", may_miss=True)
    return any(url.startswith("file:") or ":" not in url for url in urls)


def _follows_one_branch(git: Git) -> bool:
    """Return whether the clone was made shallow, or with --single-branch."""
    refspecs = git.lines("config", "--get-regexp", r"^remote\..*\.fetch$", may_miss=True)
    return any("*" not in refspec for refspec in refspecs) or _is_shallow(git)


def _with_twins(local: str, branches: dict[str, _Branch]) -> list[str]:
    return [ref for ref in (local, *_twins(local, branches)) if ref in branches]


def _twins(local: str, branches: dict[str, _Branch]) -> list[str]:
    """The remote branches that stand for a local one, the one that it tracks first."""
    tracked = branches[local].upstream if local in branches else ""
    remote = (ref for ref in branches if ref.startswith(_REMOTE) and not branches[ref].target)
    twins = [ref for ref in remote if ref == tracked or _as_local(ref) == local]
    return sorted(twins, key=lambda ref: ref != tracked)


def _fork_from(git: Git, tips: list[str], bases: list[str], reason: Reason) -> ForkPoint:
    forks = [
        ForkPoint(_short(base), commit, reason)
        for base in bases
        for commit in git.lines("merge-base", "--end-of-options", base, *tips, may_miss=True)
    ]
    if forks:
        return _nearest(git, tips, forks)
    _refuse_if_shallow(git, _short(bases[0]))
    return ForkPoint(_short(bases[0]), None, Reason.UNRELATED)


def _nearest(git: Git, tips: list[str], forks: list[ForkPoint]) -> ForkPoint:
    """Of equally near ones, the first."""
    if len({fork.commit for fork in forks}) == 1:
        return forks[0]
    distance = {
        commit: int(git.run("rev-list", "--count", *tips, f"^{commit}", "--"))
        for commit in {fork.commit for fork in forks}
    }
    return min(forks, key=lambda fork: distance[fork.commit])


def _refuse_if_shallow(git: Git, base: str) -> None:
    if _is_shallow(git):
        raise _missing(git, base)


def _missing(git: Git, base: str) -> NoBase:
    lacks = "is shallow and lacks" if _is_shallow(git) else "lacks"
    return NoBase(
        f"This clone {lacks} the fork point from {base}. To get it, run `{_fetch_command(git)}`."
    )


def _fetch_command(git: Git) -> str:
    """A clone often follows one branch only, so the command asks for the others by name."""
    remote = _remote(git) or "origin"
    options = ["--unshallow"] if _is_shallow(git) else []
    return shlex.join(["git", "fetch", *options, remote, f"+{LOCAL}*:{_REMOTE}{remote}/*"])


def _remote(git: Git) -> str | None:
    return min(git.lines("remote"), key=lambda name: name != "origin", default=None)


def _is_shallow(git: Git) -> bool:
    return git.lines("rev-parse", "--is-shallow-repository") == ["true"]


def _as_local(ref: str) -> str:
    return LOCAL + _short(ref).partition("/")[2] if ref.startswith(_REMOTE) else ref


def _short(ref: str) -> str:
    return ref.removeprefix(LOCAL).removeprefix(_REMOTE)
