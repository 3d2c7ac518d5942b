"""What an order for one of the GitHub pipelines is about, and how its run is kept apart."""

import re
from typing import Any, NamedTuple

from msgspec.structs import replace

from neo_tui.config.errors import UsageError
from neo_tui.config.paths import Place
from neo_tui.repo.branch import LOCAL, read_head
from neo_tui.repo.git import Git
from neo_tui.repo.github.pulls import PullRequest, find_pull, read_pull
from neo_tui.repo.github.remotes import pushed_to
from neo_tui.repo.github.repository import Repository, find_reference, find_repository
from neo_tui.runs.order import Order

_MEANT_AS_REFERENCE = re.compile(r"\d|\S*(#|://)")


class Target(NamedTuple):
    repository: Repository
    pull: PullRequest | None  # None: none was named, and the branch has none
    branch: str  # that is checked out
    wishes: str  # the rest of the prompt


def find_target(place: Place, prompt: str) -> Target:
    """The pull request that the prompt starts with, or else the current branch's."""
    head = read_head(place)
    branch = head.removeprefix(LOCAL) if head.startswith(LOCAL) else ""
    if _MEANT_AS_REFERENCE.match(prompt):
        first, *rest = prompt.split(maxsplit=1)
        repository, number = find_reference(place.root, first.rstrip(",.:;"))
        return Target(repository, read_pull(repository, number), branch, "".join(rest))
    repository = find_repository(place.root)
    if not branch:
        raise UsageError("No branch is checked out. Start with a pull request's number.")
    shape = "--format=%(push:remotename) %(upstream:remotename)"
    remotes = " ".join(Git(place.root).lines("for-each-ref", shape, head)).split()
    remote = next((name for name in remotes if name != "."), None)
    source = pushed_to(place.root, remote, repository) if remote else repository
    return Target(repository, find_pull(repository, branch, source.owner), branch, prompt)


def sealed_at(
    order: Order, goal: str, commit: str, against: str | None, facts: dict[str, Any]
) -> Order:
    """It reads other people's words and code, so neither --yolo nor the conversation goes along."""
    if order.with_changes or order.branch is not None:
        raise UsageError(
            f"{order.agent} starts at a commit on GitHub. Leave out --branch and --with-changes."
        )
    sealed = replace(order, sealed=True, yolo=False, context="")
    return replace(sealed, goal=goal, at=commit, against=against, facts=facts)
