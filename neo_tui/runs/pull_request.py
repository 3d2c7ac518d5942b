"""The pull request that delivers a run's work, with its summary and its evidence."""

from typing import Any

from neo_tui.repo.github.branches import tip_of
from neo_tui.repo.github.pulls import PullRequest, default_branch, find_pull, open_pull
from neo_tui.repo.github.remotes import pushed_to
from neo_tui.repo.github.repository import find_repository
from neo_tui.runs.brief import Brief
from neo_tui.runs.records import Run
from neo_tui.runs.report import claim_markdown, section, steps_taken

MAX_SUMMARY = 30_000  # characters, so that the evidence always fits


def open_pull_for(brief: Brief, run: Run, remote: str) -> PullRequest:
    """For its branch, once that is pushed to `remote`. A second call finds the same one."""
    start, root = brief.start, brief.start.git.folder
    repository = find_repository(root)
    fork = pushed_to(root, remote, repository)
    found = find_pull(repository, start.branch, fork, "all")
    if found and (found.state == "open" or found.head == start.tip()):
        return found
    base = brief.order.facts.get("onto") or start.onto
    if not (base and tip_of(repository, base)):
        base = default_branch(repository)
    return open_pull(repository, start.branch, base, run.title, body_of(run.result), fork)


def body_of(result: dict[str, Any] | None) -> str:
    """No output and no notes, which may name what is private to this machine."""
    if not result:
        return ""
    ran = [f"{'✓' if each['status'] == 0 else '✗'} {each['command']}" for each in result["checks"]]
    parts = [
        claim_markdown(result)[:MAX_SUMMARY],
        section("Checklist", [f"{step['status']}: {step['text']}" for step in steps_taken(result)]),
        section("Checks that neo ran", ran) or "No checks were given, so neo ran none.",
        section("Commits", result["commits"]),
    ]
    return "\n\n".join(filter(None, parts))
