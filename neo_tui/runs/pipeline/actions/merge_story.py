"""Merge a story's pull request once its checks pass, and go on from what that made."""

import asyncio
import time
from typing import Any

from neo_tui.config.errors import NeoError
from neo_tui.config.wording import duration
from neo_tui.repo.github.checks import Check, overall, read_checks, read_unreported
from neo_tui.repo.github.gh import GitHubError, NoAccess, RateLimited, Refused
from neo_tui.repo.github.pulls import HeadMoved, NotMergeable, PullRequest, merge_pull, read_pull
from neo_tui.repo.github.remotes import fetch_commits
from neo_tui.repo.github.repository import Repository
from neo_tui.runs.pipeline.actions.open_story import MERGED
from neo_tui.runs.pipeline.scene import Scene
from neo_tui.runs.records import remark

FIRST_WAIT, LONGEST_WAIT = 2, 60  # seconds between looks
WAIT_FOR_ANY_CHECK = 300
WAIT_IN_ALL = 6 * 3_600  # GitHub's own limit on a job


async def perform(scene: Scene, number: int) -> dict[str, Any]:
    merges = scene.brief.order.facts["merges"]
    repository = Repository(merges["host"], merges["name"])
    try:
        pull, commit = await _merged(_Merger(repository, number))
    except NeoError as error:
        raise NeoError(
            f"{error} Mend or merge it on GitHub, then `neo runs resume {scene.id}`."
        ) from None
    await asyncio.to_thread(fetch_commits, scene.brief.start.git.folder, repository, commit)
    scene.move_to(commit)
    scene.marks.end(MERGED, {"commit": commit})
    remark(scene.db, scene.id, words := f"Merged {pull.url}: {pull.title}")
    return {"report": words}


class _Merger:
    def __init__(self, repository: Repository, number: int) -> None:
        self._repository, self._number = repository, number
        self._began = time.monotonic()
        self._seen: tuple[str, list[Check]] | None = None

    @property
    def waited(self) -> float:
        return time.monotonic() - self._began

    def look(self) -> tuple[PullRequest, str] | None:
        """The pull request and its merge commit, or nothing while it is too early."""
        pull = read_pull(self._repository, self._number)
        if pull.merge_commit:
            return pull, pull.merge_commit
        if pull.state == "closed":
            raise NotMergeable(pull, "closed")
        checks = read_unreported(self._repository, pull.head)
        checks += read_checks(self._repository, pull.head)
        before, self._seen = self._seen, (pull.head, checks)
        match overall(checks):
            case "failed":
                names = ", ".join(check.name for check in checks if check.state == "failed")
                raise NeoError(f"{pull} was not merged, as these checks failed: {names}.")
            case None | "skipped" if self.waited > WAIT_FOR_ANY_CHECK:
                raise NeoError(f"{pull} was not merged, as no check has run on it.")
            # Checks appear one by one, so a quick one may pass before a slow one is listed.
            case "passed" if before == self._seen and pull.merge_state != "unknown":
                if pull.merge_state == "blocked" and self.waited < WAIT_FOR_ANY_CHECK:
                    return None  # A required one may yet appear.
                return pull, merge_pull(self._repository, self._number, pull.head)
        return None


async def _merged(merger: _Merger) -> tuple[PullRequest, str]:
    wait: float = FIRST_WAIT
    while merger.waited < WAIT_IN_ALL:
        try:
            if merged := await asyncio.to_thread(merger.look):
                return merged
        except RateLimited as limit:
            await asyncio.sleep(limit.until - time.time())
        except GitHubError as error:
            if isinstance(error, NoAccess | Refused) and not isinstance(error, HeadMoved):
                raise
        await asyncio.sleep(wait)
        wait = min(wait * 2, LONGEST_WAIT)
    raise NeoError(f"Its checks did not end in {duration(WAIT_IN_ALL)}.")
