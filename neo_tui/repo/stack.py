"""Find the local branches that the current one is stacked on.

The commit graph cannot tell a parent that has moved on from a child or a sibling: each shares
some commits and has others. The reflogs can, since they say on which branch a commit was made.
"""

import os
from collections import defaultdict
from collections.abc import Collection, Sequence
from itertools import takewhile

from msgspec import Struct

from neo_tui.repo.branch import LOCAL
from neo_tui.repo.git import Git


class _Move(Struct, frozen=True):
    """One entry of a branch's reflog."""

    branch: str
    commit: str
    action: str

    @property
    def is_own_work(self) -> bool:
        """False if the branch was only pointed at a commit of another."""
        action = self.action
        if action.lower().startswith("branch:"):  # Checking out its remote twin counts.
            return action.endswith("/" + self.branch.removeprefix(LOCAL))
        caught_up = action.startswith("merge") and action.endswith("Fast-forward")
        return not (caught_up or action.startswith("reset:") or action.endswith(self.commit))


def find_parents(
    git: Git, head: str, tips: Sequence[str], fork: str, others: Collection[str]
) -> list[tuple[str, str]]:
    """Each of `others` that holds the start of the work since `fork`, with the commit at which
    its part ends. The surest come first."""
    line = git.lines("rev-list", "--first-parent", "HEAD", f"^{fork}", "--") if others else []
    if not line:
        return []
    detached = not head.startswith(LOCAL)
    reflogs = _reflogs(git, others if detached else [head, *others])
    ours = {move.commit for move in reflogs[head] if move.is_own_work}
    # A detached HEAD is a view of the branch that holds it, not something new on top of it.
    ours.update(line[:1] if detached else ())
    if line[-1] in ours:
        return []
    sharing = _branches(git, f"--contains={line[-1]}")
    behind = _branches(git, "--merged=HEAD", "--no-contains=HEAD")
    made = {branch: _made_on(reflogs[branch], line) for branch in others}
    parents: dict[str, str] = {}  # by the commit at which they end, which many may share
    for branch in sorted(others, key=lambda branch: not made[branch]):
        ends = made[branch][:1]
        if branch in sharing and branch in behind:
            ends.append(behind[branch])
        elif branch in sharing and made[branch]:
            ends += git.lines("merge-base", branch, *tips)
        for end in ends:
            parents.setdefault(end, branch)
    return [
        (branch, end)
        for end, branch in parents.items()
        if ours.isdisjoint(git.lines("rev-list", end, f"^{fork}", "--"))
    ]


def _made_on(reflog: list[_Move], commits: list[str]) -> list[str]:
    """What a reset dropped, a branch has disowned. What it amended or rebased is still its own."""
    kept = takewhile(lambda move: not move.action.startswith("reset:"), reflog)
    own = {move.commit for move in kept if move.is_own_work}
    return [commit for commit in commits if commit in own]


def _branches(git: Git, *filters: str) -> dict[str, str]:
    """The commit of each local branch that passes."""
    lines = git.lines("for-each-ref", "--format=%(refname) %(objectname)", *filters, LOCAL)
    return dict(line.split(" ") for line in lines)


def _reflogs(git: Git, branches: Collection[str]) -> defaultdict[str, list[_Move]]:
    """Each branch's moves, newest first."""
    reflogs = defaultdict(list)
    asked = os.fsencode("".join(f"{branch}\n" for branch in branches))
    for entry in git.records(
        "log", "--walk-reflogs", "--format=%gD %H %gs", "--stdin", stdin=asked
    ):
        selector, commit, action = entry.split(" ", 2)
        branch = selector.rpartition("@{")[0]
        reflogs[branch].append(_Move(branch, commit, action))
    return reflogs
