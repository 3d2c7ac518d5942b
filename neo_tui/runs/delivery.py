"""What becomes of a claim that has stood: its evidence, its push and its decisions."""

import json
from collections.abc import Sequence
from typing import Any

import msgspec

from neo_tui.config.errors import NeoError
from neo_tui.journal.decisions import LATER, Option, create_decision, list_decisions
from neo_tui.role.results import SEVERITIES, Finding
from neo_tui.runs.brief import Brief, read_brief
from neo_tui.runs.clone.home import push
from neo_tui.runs.clone.start import Start
from neo_tui.runs.clone.work import own_commits, own_diff
from neo_tui.runs.destination import destination_of
from neo_tui.runs.pull_request import open_pull_for
from neo_tui.runs.records import FINDING, Run, find_run, remarks_on, update
from neo_tui.store.database import Database

FINDINGS_EXPIRE_IN = 7 * 86_400
_CHOICES = (
    Option("yes", "Yes", "Start a fixer on it"),
    Option("no", "No", "Leave it"),
    Option(LATER, "Later", "Take it out of the inbox; it can still be answered"),
)


def work_of(start: Start) -> dict[str, Any]:
    """This blocks."""
    return {
        "commits": [commit.subject for commit in reversed(own_commits(start))],
        "files": [file.path for file in own_diff(start)],
    }


def deliver(brief: Brief, run: Run) -> str:
    """Push and open a pull request if asked, and say what was done. It blocks, and can be rerun."""
    if brief.order.git_strategy == "local":
        return ""
    if brief.start.tip() == brief.start.base:
        return "There are no commits, so nothing was pushed."
    pushed = push(brief.start)
    if brief.order.git_strategy == "branch":
        return f"Pushed to {pushed}."
    try:
        pull = open_pull_for(brief, run, pushed.removesuffix(f"/{brief.start.branch}"))
    except NeoError as error:
        remedy = f"`neo runs resume {run.id}` tries again."
        raise NeoError(f"Pushed to {pushed}, but no pull request: {error} {remedy}") from None
    return f"Pushed to {pushed}. Its pull request is {pull.url}"


def record_result(db: Database, id: str, result: dict[str, Any]) -> None:
    more = {"notes": remarks_on(db, id), "onto": destination_of(read_brief(db, id))}
    update(db, id, result_json=json.dumps(result | more))


def raise_findings(db: Database, brief: Brief, findings: Sequence[object]) -> None:
    """One that already awaits an answer is not asked about twice."""
    if brief.role.decide_on is None:
        return
    origin = find_run(db, brief.start.run_id).origin
    bad_enough = SEVERITIES[: SEVERITIES.index(brief.role.decide_on) + 1]
    pending = list_decisions(db, type=FINDING, pending=True)
    asked = {each.question for each in pending if each.repository_id == origin.repository_id}
    for found in msgspec.convert(findings, list[Finding]):
        question = f"Fix {found.file}:{found.line}? {found.title}".strip()
        if found.severity in bad_enough and question not in asked:
            create_decision(
                db,
                origin,
                question,
                _CHOICES,
                type=FINDING,
                context=found.detail,
                default_answer=LATER,
                expires_in=FINDINGS_EXPIRE_IN,
            )
