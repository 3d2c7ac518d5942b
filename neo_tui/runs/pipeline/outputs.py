"""Build the output that a step passes to later ones, and the output of a whole pipeline."""

import re
from graphlib import TopologicalSorter
from typing import Any

import msgspec
from msgspec.structs import replace

from neo_tui.config.errors import NeoError
from neo_tui.config.format import one_line
from neo_tui.role.results import SEVERITIES, Finding, PlanTask, ReviewVerdict, compute_verdict
from neo_tui.runs.pipeline.context import StepOutput
from neo_tui.runs.pipeline.definition import Pipeline
from neo_tui.runs.pipeline.templates import Scope, format_value, render_items, render_value
from neo_tui.runs.report import CommandOutcome, format_agent_result
from neo_tui.runs.store import Run


def describe_step_failure(run: Run) -> str | None:
    """Return why a step's stopped run does not count as done, or None if it does."""
    if run.status == "interrupted":
        return "Its process died, and may have had effects."
    if run.status != "completed":
        return run.error or f"Run {run.id} was {run.status}."
    result = run.result or {}
    return result["summary"] if result.get("exit_status", 0) != 0 else None


def build_step_output(run: Run, goal: str, is_review: bool) -> StepOutput:
    result = run.result or {}
    value: StepOutput = {
        name: part for name, part in result.items() if name not in ("kind", "steps", "notes")
    }
    value |= {
        "run": run.id,
        "status": "done",
        "report": format_agent_result(result) if result else "",
    }
    if "exit_status" in result:
        ran = CommandOutcome(result["command"], result["exit_status"], result["output"])
        value["checks"] = [ran._asdict()]
    if failure := describe_step_failure(run):
        if is_review and value.get("verdict") != "changes_requested":
            value["verdict"] = "incomplete"
        return value | {"status": "failed", "error": failure}
    if result["kind"] == "plan":  # A plan with no tasks is one task.
        title = one_line(goal.strip().partition("\n")[0], 60)
        whole = PlanTask("1", title or "The plan", "Build all of the plan.")
        value["tasks"] = _sort_tasks(result["tasks"]) or msgspec.to_builtins([whole])
    return value


def build_pipeline_output(pipeline: Pipeline, scope: Scope, last_summary: str) -> StepOutput:
    value: StepOutput = {
        name: render_value(templates[0], scope)
        if len(templates) == 1
        else render_items(templates, scope)
        for name, templates in pipeline.result.items()
    }
    if "findings" in value:
        findings = _merge_findings(render_items(pipeline.result["findings"], scope))
        judged = _combine_verdicts(findings, pipeline.result["findings"], scope)
        value |= {"findings": msgspec.to_builtins(findings), "verdict": judged}
    summary = format_value(value.get("summary")).strip() or last_summary or "Every step has ended."
    return value | {"summary": summary, "status": "done"}


def _combine_verdicts(
    findings: list[Finding], templates: tuple[str, ...], scope: Scope
) -> ReviewVerdict:
    """Judge the reviews that `templates` name. If one failed or none ran, nothing is approved."""
    beside = tuple(re.sub(r"\.findings(?=[\s}])", ".verdict", each) for each in templates)
    verdicts = set(render_items(beside, scope))
    return compute_verdict(
        findings, not verdicts or "incomplete" in verdicts, verdicts == {"no_changes"}
    )


def _sort_tasks(tasks: list[dict[str, Any]]) -> list[dict[str, Any]]:
    by_id = {task["id"]: task for task in tasks}
    order = TopologicalSorter({task["id"]: task["depends_on"] for task in tasks})
    order.prepare()
    ready: list[str] = []
    ordered = []
    while ready := sorted([*ready, *order.get_ready()], key=[*by_id].index):
        order.done(id := ready.pop(0))  # The plan's own order holds wherever it can.
        ordered.append(by_id[id])
    return ordered


def _merge_findings(found: list[Any]) -> list[Finding]:
    """Sort findings worst first, and combine those on one line, keeping the text of each."""
    try:
        findings = msgspec.convert(found, list[Finding])
    except msgspec.ValidationError:
        raise NeoError("`result.findings` must name the findings of steps.") from None
    by_line: dict[tuple[str, int], Finding] = {}
    for each in sorted(
        findings, key=lambda each: (SEVERITIES.index(each.severity), each.file, each.line)
    ):
        first = by_line.setdefault((each.file, each.line), each)
        if each.title != first.title or each.detail not in first.detail:
            detail = f"{first.detail}\n\nAlso: {each.title}\n\n{each.detail}".strip()
            by_line[each.file, each.line] = replace(first, detail=detail)
    return list(by_line.values())
