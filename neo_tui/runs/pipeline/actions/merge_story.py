"""Merge a story's pull request once its checks pass, and continue from the merge commit."""

import asyncio
import time
from typing import Any

from neo_tui.config.errors import NeoError
from neo_tui.config.format import format_duration
from neo_tui.repo.github.checks import (
    CiCheck,
    overall_state,
    read_checks,
    read_unreported_workflows,
)
from neo_tui.repo.github.gh import GitHubAuthError, GitHubError, GitHubRefused, RateLimited
from neo_tui.repo.github.pulls import HeadMoved, NotMergeable, PullRequest, merge_pull, read_pull
from neo_tui.repo.github.remotes import fetch_from_github
from neo_tui.repo.github.repository import Repository
from neo_tui.runs.pipeline.actions.open_story import LAST_MERGE_KEY
from neo_tui.runs.pipeline.context import PipelineContext
from neo_tui.runs.store import add_run_notes

FIRST_WAIT, MAX_WAIT = 2, 60  # seconds between polls
FIRST_CHECK_TIMEOUT = 300
TOTAL_TIMEOUT = 6 * 3_600  # GitHub's own limit on a job


async def perform(context: PipelineContext, number: int) -> dict[str, Any]:
    merges = context.spec.order.facts["merges"]
    repository = Repository(merges["host"], merges["name"])
    try:
        pull, commit = await _wait_and_merge(_Merger(repository, number))
    except NeoError as error:
        raise NeoError(
            f"{error} Mend or merge it on GitHub, then `neo runs resume {context.id}`."
        ) from None
    await asyncio.to_thread(fetch_from_github, context.spec.start.git.folder, repository, commit)
    context.move_tip(commit)
    context.step_store.end(LAST_MERGE_KEY, {"commit": commit})
    add_run_notes(context.db, context.id, words := f"Merged {pull.url}: {pull.title}")
    return {"report": words}


class _Merger:
    def __init__(self, repository: Repository, number: int) -> None:
        self._repository, self._number = repository, number
        self._began = time.monotonic()
        self._seen: tuple[str, list[CiCheck]] | None = None

    @property
    def waited(self) -> float:
        return time.monotonic() - self._began

    def try_merge(self) -> tuple[PullRequest, str] | None:
        """Merge if possible. Return the pull request and its merge commit, or None if too early."""
        pull = read_pull(self._repository, self._number)
        if pull.merge_commit:
            return pull, pull.merge_commit
        if pull.state == "closed":
            raise NotMergeable(pull, "closed")
        checks = read_unreported_workflows(self._repository, pull.head)
        checks += read_checks(self._repository, pull.head)
        before, self._seen = self._seen, (pull.head, checks)
        match overall_state(checks):
            case "failed":
                names = ", ".join(check.name for check in checks if check.state == "failed")
                raise NeoError(f"{pull} was not merged, as these checks failed: {names}.")
            case None | "skipped" if self.waited > FIRST_CHECK_TIMEOUT:
                raise NeoError(f"{pull} was not merged, as no check has run on it.")
            # Checks appear one by one, so a quick one may pass before a slow one is listed.
            case "passed" if before == self._seen and pull.merge_state != "unknown":
                if pull.merge_state == "blocked" and self.waited < FIRST_CHECK_TIMEOUT:
                    return None  # A required one may yet appear.
                return pull, merge_pull(self._repository, self._number, pull.head)
        return None


async def _wait_and_merge(merger: _Merger) -> tuple[PullRequest, str]:
    wait: float = FIRST_WAIT
    while merger.waited < TOTAL_TIMEOUT:
        try:
            if merged := await asyncio.to_thread(merger.try_merge):
                return merged
        except RateLimited as limit:
            await asyncio.sleep(limit.until - time.time())
        except GitHubError as error:
            if isinstance(error, GitHubAuthError | GitHubRefused) and not isinstance(
                error, HeadMoved
            ):
                raise
        await asyncio.sleep(wait)
        wait = min(wait * 2, MAX_WAIT)
    raise NeoError(f"Its checks did not end in {format_duration(TOTAL_TIMEOUT)}.")
