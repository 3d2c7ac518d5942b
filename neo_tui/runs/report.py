"""A run's state and result, as Markdown."""

from collections.abc import Iterator
from typing import Any

import msgspec

from neo_tui.config.wording import duration, fenced, literal, one_line
from neo_tui.role.results import Change, Findings, Plan, Result
from neo_tui.runs.records import LIVE, Run

MOST_LISTED = 30
MOST_STEPS = 200
_KINDS: dict[str, type[Result]] = {"change": Change, "findings": Findings, "plan": Plan}


def report_of(run: Run) -> str:
    facts = [run.agent, run.status, run.branch, run.node, run.step, duration(run.seconds), run.cost]
    parts = [f"# Run {run.id}: {literal(run.title)}", literal(" · ".join(filter(None, facts)))]
    parts += [run.error or "", *(_result(run, result) if (result := run.result) else ())]
    return "\n\n".join(filter(None, parts))


def claim_markdown(result: dict[str, Any]) -> str:
    if not result["summary"]:  # It is a pipeline's, which has not ended.
        return ""
    kind = _KINDS[result["kind"]]
    claim = msgspec.convert({name: result[name] for name in kind.__struct_fields__}, kind)
    # Whether a change is complete is for the checks to say, and the run's status has said it.
    return claim.summary if isinstance(claim, Change) else claim.markdown()


def _result(run: Run, result: dict[str, Any]) -> Iterator[str]:
    yield claim_markdown(result)
    yield section("Notes", result["notes"])  # Early, since a chat folds the end of a report.
    yield section("Checklist", [*map(_step, steps_taken(result))], MOST_STEPS)
    yield section(
        "Checks", [f"{'✗' if c['status'] != 0 else '✓'} {c['command']}" for c in result["checks"]]
    )
    yield from (fenced(c["output"]) for c in result["checks"] if c["status"] != 0 and c["output"])
    yield section("Commits", result["commits"])
    yield section("Files", result["files"])
    if run.branch and result["commits"] and run.status not in LIVE:
        yield _next_step(run, result.get("onto", ""))


def _next_step(run: Run, onto: str) -> str:
    see = f"See `neo runs diff {run.id}`"
    if onto == run.branch:
        return f"{see}. The work is on {literal(onto)}."
    where = literal(onto) or f"a branch that has {run.base[:12]}"
    return f"{see}, then, on {where}, `neo runs merge {run.id}`, or /runs in a chat."


def steps_taken(result: dict[str, Any]) -> list[dict[str, Any]]:
    """A step that an agent skipped is news. One of a pipeline's did not apply."""
    return [s for s in result["steps"] if not ("values" in result and s["status"] == "skipped")]


def _step(step: dict[str, Any]) -> str:
    return f"{step['status']}: {step['text']}" + (f" · {step['run']}" if step.get("run") else "")


def section(heading: str, items: list[str], most: int = MOST_LISTED) -> str:
    lines = [f"- {literal(one_line(item, 500))}" for item in items[:most]]
    lines += [f"- and {len(items) - most:,} more"] * (len(items) > most)
    return "\n".join([f"## {heading}", "", *lines]) if lines else ""
