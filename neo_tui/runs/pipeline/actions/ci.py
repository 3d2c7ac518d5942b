"""Start `explain-ci` and `fix-ci` at the commit whose checks fail, and build its CI report."""

import asyncio
from typing import Any

import msgspec

from neo_tui.config.errors import NeoError, UsageError
from neo_tui.config.paths import Project
from neo_tui.masking.masker import Masker
from neo_tui.repo.github.checks import build_ci_report, format_check_counts, read_checks
from neo_tui.repo.github.pull_context import wrap_untrusted
from neo_tui.repo.github.remotes import fetch_from_github, fetch_pull
from neo_tui.repo.github.repository import Repository, read_branch_tip
from neo_tui.runs.order import Order
from neo_tui.runs.pipeline.context import PipelineContext
from neo_tui.runs.pipeline.github_target import find_target, require_unaffected_checkout, seal_order


def prepare(project: Project, order: Order) -> Order:
    """Point the order at the failing commit.

    A branch with no pull request, such as the default one, is taken as it is on GitHub.
    """
    repository, pull, branch, instructions = find_target(project, order.goal)
    if not (commit := pull.head if pull else read_branch_tip(repository, branch)):
        raise UsageError(f"{branch} is not on {repository}. Push it, or name a pull request.")
    name, checks = str(pull or branch), read_checks(repository, commit)
    if not any(check.state == "failed" for check in checks):
        raise NeoError(
            f"No check of {name} has failed. At {commit[:7]} it has {format_check_counts(checks)}."
        )
    if pull and pull.is_from_fork and order.git_strategy != "local":
        # On a branch of this repository, its workflows would run with the repository's secrets.
        raise UsageError(
            f"{pull} is from a fork, so its commits are not pushed. Drop --git-strategy."
        )
    if pull:
        require_unaffected_checkout(
            project.root, repository, pull.number, revision := fetch_pull(project.root, pull)
        )
        since = revision.merge_base
    else:
        fetch_from_github(project.root, repository, commit)
        since = None
    facts = {"repository": msgspec.to_builtins(repository)}
    if not (pull and pull.is_from_fork):  # A fork's `main` is not the user's.
        facts["onto"] = pull.branch if pull else branch
    verb = order.agent.partition("-")[0].capitalize()
    goal = f"{verb} the CI of {name}" + (f": {instructions}" if instructions else "")
    return seal_order(order, goal, commit, since, facts)


async def perform(context: PipelineContext) -> dict[str, Any]:
    order, start = context.spec.order, context.spec.start
    root, repository = start.git.folder, Repository(**order.facts["repository"])
    report = await asyncio.to_thread(build_ci_report, root, repository, start.base, order.against)
    text = Masker(Project.at(root)).mask(report)
    return {"text": text, "quoted": wrap_untrusted(text)}
