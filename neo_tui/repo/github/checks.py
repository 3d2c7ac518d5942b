"""Read a commit's CI results: check runs and the older statuses, as one list."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Literal

from msgspec import Struct

from neo_tui.repo.github.gh import Json
from neo_tui.repo.github.repository import Repository

CiState = Literal["passed", "failed", "pending", "skipped"]

_STATES: dict[str | None, CiState] = {
    None: "pending",
    "pending": "pending",
    "success": "passed",
    "neutral": "skipped",
    "skipped": "skipped",
}


class CiCheck(Struct, frozen=True):
    name: str
    state: CiState
    outcome: str  # GitHub's own word, such as failure, timed_out or in_progress
    url: str = ""
    summary: str = ""
    id: int = 0  # a new one each time that it is run again
    has_log: bool = False  # as only the jobs of GitHub Actions have
    has_annotations: bool = False


def read_checks(repository: Repository, commit: str) -> list[CiCheck]:
    """Return each check's latest result. A fork's pull request has them in the base repository."""
    with ThreadPoolExecutor() as pool:
        runs, statuses = pool.map(
            lambda path, key: repository.get_all_pages(f"commits/{commit}/{path}", key),
            ("check-runs", "status"),
            ("check_runs", "statuses"),
        )
    return sorted(
        [*map(_parse_check_run, runs), *map(_parse_status, statuses)], key=lambda check: check.name
    )


def read_unreported_workflows(repository: Repository, commit: str) -> list[CiCheck]:
    """Return the workflows of GitHub Actions whose jobs may not all be among the checks.

    A job is listed only once it can start, and a workflow that is held or broken lists none.
    """
    suites = repository.get_all_pages(f"commits/{commit}/check-suites", "check_suites")
    states: dict[str | None, CiState] = {
        None: "pending",
        "action_required": "pending",
        "startup_failure": "failed",
    }
    return [
        CiCheck(
            "a workflow's start",
            states[it["conclusion"]],
            it["conclusion"] or "queued",
            id=it["id"],
        )
        for it in suites
        # Other apps get a suite for every commit, which stays queued if they have nothing to do.
        if (it["app"] or {}).get("slug") == "github-actions" and it["conclusion"] in states
    ]


def overall_state(checks: Sequence[CiCheck]) -> CiState | None:
    """Return the combined state, or None if there are no checks, as just after a push."""
    states = {check.state for check in checks}
    order: tuple[CiState, ...] = ("pending", "failed", "passed", "skipped")
    return next((state for state in order if state in states), None)


def read_log(repository: Repository, check: CiCheck) -> str:
    (log,) = repository.ask(f"actions/jobs/{check.id}/logs", what=f"log of {check.name}")
    return log.decode("utf-8-sig", "replace")


def read_annotations(repository: Repository, check: CiCheck) -> list[str]:
    """Return the first page of a check's annotations, without notices."""
    items = repository.get(f"check-runs/{check.id}/annotations")
    return [
        f"{item['path']}:{item['start_line']}: {item['message']}"
        for item in items
        if item["message"] and item["annotation_level"] != "notice"
    ]


def _parse_check_run(item: Json) -> CiCheck:
    output = item["output"]
    return CiCheck(
        name=item["name"],
        state=_STATES.get(item["conclusion"], "failed"),
        outcome=item["conclusion"] or item["status"],
        url=item["html_url"] or "",
        summary="\n".join(filter(None, (output["title"], output["summary"]))),
        id=item["id"],
        has_log=(item["app"] or {}).get("slug") == "github-actions",
        has_annotations=output["annotations_count"] > 0,
    )


def _parse_status(item: Json) -> CiCheck:
    return CiCheck(
        name=item["context"],
        state=_STATES.get(item["state"], "failed"),
        outcome=item["state"],
        url=item["target_url"] or "",
        summary=item["description"] or "",
        id=item["id"],
    )
