"""Decide which branch a run's work belongs on, and refuse to merge it into another."""

from neo_tui.config.errors import UsageError
from neo_tui.config.paths import Place
from neo_tui.repo.branch import LOCAL, current_branch, read_head
from neo_tui.repo.fork_point import resolve
from neo_tui.repo.git import Git
from neo_tui.runs.brief import Brief
from neo_tui.runs.clone.trees import descends


def destination_of(brief: Brief) -> str:
    """Name the branch that the run started from, or nothing if it started from a bare commit."""
    start = brief.start
    if start.continues:
        return start.branch
    branch: str = brief.order.facts.get("onto") or start.onto
    return "" if branch == start.origin else branch  # A detached HEAD is saved as its commit.


def require_destination(brief: Brief, place: Place) -> None:
    """Raise `UsageError` unless the work belongs on what is checked out at `place`.

    Where its branch has no local name, as with a fork's, any HEAD that has the run's start will do.
    """
    start, git, branch = brief.start, Git(place.root), destination_of(brief)
    if read_head(place) in (LOCAL + branch, LOCAL + start.branch):
        return
    here = current_branch(place)
    if branch and resolve(git, LOCAL + branch):
        why = f"belongs on {branch}, and you are on {here}. Switch to {branch}"
    elif not (head := resolve(git, "HEAD")) or descends(git, head, start.origin):
        return
    else:
        origin = f"{branch} at {start.origin[:12]}" if branch else start.origin[:12]
        why = f"builds on {origin}, which {here} does not have. Check out its branch"
    raise UsageError(
        f"Nothing was merged: the run's work {why} and merge again. "
        f"To put it on {here} all the same, run `neo runs merge {start.run_id} --here`."
    )
