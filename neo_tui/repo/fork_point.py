"""Find the commit at which the current branch's own work begins."""

import shlex
from enum import Enum

from msgspec import Struct

from neo_tui.config.errors import NeoError, suggest
from neo_tui.repo.branch import LOCAL
from neo_tui.repo.git import Git
from neo_tui.repo.stack import find_parents

_REMOTE = "refs/remotes/"
_USUAL_DEFAULTS = ("main", "master", "trunk")


class Reason(Enum):
    """Why a base was chosen."""

    GIVEN = "the base that was asked for"
    DEFAULT = "the default branch"
    STACKED = "the branch that this one is stacked on"
    UNPUSHED = "this branch's remote twin, so this is the work not yet pushed"
    UNCOMMITTED = "there is no default branch or remote twin apart from this one"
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
    """The nearest fork from `base`, else from the default branch or the one stacked on."""
    # While a merge is under way, the files already hold what it brings in.
    tips = [commit for name in ("HEAD", "MERGE_HEAD") if (commit := resolve(git, name))]
    if not tips:
        return ForkPoint("an empty tree", None, Reason.UNBORN)
    branches = _read_branches(git)
    if base is not None:
        return _fork_from(git, tips, _given(git, base, branches), Reason.GIVEN)

    default = _default_branch(git, branches)
    if default is None:
        _refuse_if_shallow(git, "the default branch")
    elif default != head:
        bases = [ref for ref in (default, *_twins(default, branches)) if ref in branches]
        fork = _fork_from(git, tips, bases, Reason.DEFAULT)
        if fork.commit is None:
            return fork
        others = [ref for ref in branches if ref.startswith(LOCAL) and ref not in (head, default)]
        parents = find_parents(git, head, tips, fork.commit, others)
        stacked = [ForkPoint(_short(ref), commit, Reason.STACKED) for ref, commit in parents]
        return _nearest(git, tips, [fork, *stacked])
    if twins := _twins(head, branches):
        return _fork_from(git, tips, twins[:1], Reason.UNPUSHED)
    return ForkPoint("HEAD", tips[0], Reason.UNCOMMITTED)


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
    local = LOCAL + base
    if base != "HEAD" and (refs := [r for r in (local, *_twins(local, branches)) if r in branches]):
        return refs
    if base.isprintable() and not base.startswith("^") and resolve(git, base):
        return [base]
    _refuse_if_shallow(git, repr(base))
    raise NeoError(
        f"No branch, tag or commit is named {base!r}.{suggest(base, map(_short, branches))}"
    )


def _default_branch(git: Git, branches: dict[str, _Branch]) -> str | None:
    """Its full local name, though it may exist only on a remote."""
    for ref, branch in branches.items():
        if ref.startswith(_REMOTE) and branch.target in branches:
            return _as_local(branch.target)
    known = set(map(_as_local, branches))
    names = [name for name in _USUAL_DEFAULTS if LOCAL + name in known]
    names = names or git.lines("config", "init.defaultBranch", may_miss=True)
    return next((LOCAL + name for name in names if LOCAL + name in known), None)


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
    if git.lines("rev-parse", "--is-shallow-repository") != ["true"]:
        return
    remote = min(git.lines("remote"), key=lambda name: name != "origin", default="origin")
    # A shallow clone usually follows one branch only, so the others have to be asked for.
    fetch = shlex.join(["git", "fetch", "--unshallow", remote, f"+{LOCAL}*:{_REMOTE}{remote}/*"])
    raise NeoError(
        f"This clone is shallow and lacks the fork point from {base}. To get it, run `{fetch}`."
    )


def _as_local(ref: str) -> str:
    return LOCAL + _short(ref).partition("/")[2] if ref.startswith(_REMOTE) else ref


def _short(ref: str) -> str:
    return ref.removeprefix(LOCAL).removeprefix(_REMOTE)
