"""Aim `explain-ci` and `fix-ci` at the commit whose checks fail, and write its dossier."""

import asyncio
from typing import Any

import msgspec

from neo_tui.config.errors import NeoError, UsageError
from neo_tui.config.paths import Place
from neo_tui.repo.github.branches import tip_of
from neo_tui.repo.github.briefing import untrusted
from neo_tui.repo.github.checks import read_checks
from neo_tui.repo.github.dossier import tally, write_dossier
from neo_tui.repo.github.remotes import fetch_commits, fetch_pull
from neo_tui.repo.github.repository import Repository
from neo_tui.runs.order import Order
from neo_tui.runs.pipeline.scene import Scene
from neo_tui.runs.pipeline.target import find_target, require_apart, sealed_at
from neo_tui.safety.masking import Masker


def prepare(place: Place, order: Order) -> Order:
    """A branch with no pull request, such as the default one, is taken as it is on GitHub."""
    repository, pull, branch, wishes = find_target(place, order.goal)
    if not (commit := pull.head if pull else tip_of(repository, branch)):
        raise UsageError(f"{branch} is not on {repository}. Push it, or name a pull request.")
    name, checks = str(pull or branch), read_checks(repository, commit)
    if not any(check.state == "failed" for check in checks):
        raise NeoError(f"No check of {name} has failed. At {commit[:7]} it has {tally(checks)}.")
    if pull and pull.is_from_fork and order.git_strategy != "local":
        # On a branch of this repository, its workflows would run with the repository's secrets.
        raise UsageError(
            f"{pull} is from a fork, so its commits are not pushed. Drop --git-strategy."
        )
    if pull:
        require_apart(place.root, repository, pull.number, revision := fetch_pull(place.root, pull))
        since = revision.merge_base
    else:
        fetch_commits(place.root, repository, commit)
        since = None
    facts = {"repository": msgspec.to_builtins(repository)}
    if not (pull and pull.is_from_fork):  # A fork's `main` is not the user's.
        facts["onto"] = pull.branch if pull else branch
    verb = order.agent.partition("-")[0].capitalize()
    goal = f"{verb} the CI of {name}" + f": {wishes}" * bool(wishes)
    return sealed_at(order, goal, commit, since, facts)


async def perform(scene: Scene) -> dict[str, Any]:
    order, start = scene.brief.order, scene.brief.start
    root, repository = start.git.folder, Repository(**order.facts["repository"])
    dossier = await asyncio.to_thread(write_dossier, root, repository, start.base, order.against)
    text = Masker(Place.at(root)).mask(dossier)
    return {"text": text, "quoted": untrusted(text)}
