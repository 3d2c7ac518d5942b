"""A run's state and result, as Markdown."""

from collections.abc import Iterator
from typing import Any

import msgspec

from neo_tui.config.wording import duration, fenced, literal, one_line
from neo_tui.role.results import Change, Findings, Plan, Result
from neo_tui.runs.records import Run

MOST_LISTED = 30
_KINDS: dict[str, type[Result]] = {"change": Change, "findings": Findings, "plan": Plan}


def report_of(run: Run) -> str:
    facts = [run.agent, run.status, run.branch, run.step, duration(run.seconds), run.cost]
    parts = [f"# Run {run.id}: {literal(run.title)}", literal(" · ".join(filter(None, facts)))]
    parts += [run.error or "", *(_result(run, result) if (result := run.result) else ())]
    return "\n\n".join(filter(None, parts))


def _result(run: Run, result: dict[str, Any]) -> Iterator[str]:
    kind = _KINDS[result["kind"]]
    claim = msgspec.convert({name: result[name] for name in kind.__struct_fields__}, kind)
    # Whether a change is complete is for the checks to say, and the status above has said it.
    yield claim.summary if isinstance(claim, Change) else claim.markdown()
    yield _section("Checklist", [f"{s['status']}: {s['text']}" for s in result["steps"]])
    yield _section(
        "Checks", [f"{'✗' if c['status'] != 0 else '✓'} {c['command']}" for c in result["checks"]]
    )
    yield from (fenced(c["output"]) for c in result["checks"] if c["status"] != 0 and c["output"])
    yield _section("Commits", result["commits"])
    yield _section("Files", result["files"])
    yield _section("Notes", result["notes"])
    if run.branch and result["commits"]:
        yield f"See `neo runs diff {run.id}`, then `neo runs merge {run.id}`."


def _section(heading: str, items: list[str]) -> str:
    lines = [f"- {literal(one_line(item, 500))}" for item in items[:MOST_LISTED]]
    lines += [f"- and {len(items) - MOST_LISTED:,} more"] * (len(items) > MOST_LISTED)
    return "\n".join([f"## {heading}", "", *lines]) if lines else ""
