import msgspec
import pytest

from neo_tui.role.results import (
    FINISH_ARGUMENTS,
    ChangeResult,
    Finding,
    FindingsResult,
    PlanResult,
    PlanTask,
    compute_verdict,
)


def task(id, *depends_on):
    return {"id": id, "title": "Do it", "description": "", "depends_on": depends_on}


@pytest.mark.parametrize(
    ("severities", "expected"),
    [
        ([], "approved"),
        (["warning"] * 2 + ["suggestion"] * 9, "approved"),
        (["warning"] * 3, "changes_requested"),
        (["critical"], "changes_requested"),
    ],
)
def test_one_critical_finding_or_three_warnings_request_changes(severities, expected):
    assert (
        compute_verdict(Finding(severity, "a.py", 1, "Wrong") for severity in severities)
        == expected
    )


@pytest.mark.parametrize(
    ("kind", "fields", "problem"),
    [
        ("change", {"status": "done"}, "Invalid enum value"),
        ("change", {"status": "failed", "summary": " "}, "`summary` is empty"),
        ("findings", {"findings": []}, "unknown field `findings`"),
        ("plan", {"action": "proceed", "summary": ""}, "`summary` is empty"),
        ("plan", {"action": "decompose"}, "needs `tasks`"),
        ("plan", {"action": "proceed", "tasks": [task("")]}, "needs an `id`"),
        ("plan", {"action": "proceed", "tasks": [task("a"), task("a")]}, "has the id 'a'"),
        ("plan", {"action": "proceed", "tasks": [task("a", "b")]}, "'b', which is not a task"),
        ("plan", {"action": "proceed", "tasks": [task("a", "a")]}, "each other: a, a"),
        ("plan", {"action": "proceed", "tasks": [task("a", "b"), task("b", "a")]}, "each other"),
    ],
)
def test_a_result_that_breaks_a_rule_is_refused_with_the_reason(kind, fields, problem):
    with pytest.raises(msgspec.ValidationError, match=problem):
        msgspec.convert({"summary": "Done"} | fields, FINISH_ARGUMENTS[kind])


def test_a_change_reads_as_its_status_and_summary():
    assert ChangeResult("No `make`.", "failed").markdown() == "**Failed**\n\nNo `make`."


def test_findings_read_as_the_verdict_and_then_the_worst_first():
    findings = Finding("warning", "a.py", 1, "Slow"), Finding("critical", "b.py", 2, "<b>", "Why")
    assert FindingsResult("Read it.", findings, compute_verdict(findings)).markdown().split(
        "\n\n"
    ) == [
        "**Changes requested** · 2 findings",
        "Read it.",
        *("### Critical: \\<b>", "b.py:2", "Why"),
        *("### Warning: Slow", "a.py:1"),
    ]


def test_a_plan_reads_as_its_tasks_and_questions():
    tasks = (
        PlanTask("a", "Store", ""),
        PlanTask("b", "Serve", "Add it.", ("api.py",), ("a",), ("200",)),
    )
    assert PlanResult("Two steps.", "decompose", tasks, ("Who?",)).markdown().split("\n\n") == [
        *("**Decompose**", "Two steps.", "### a: Store"),
        *("### b: Serve", "Add it.", "Files: api.py", "After: a", "Done when:", "- 200"),
        *("### Questions", "- Who?"),
    ]
