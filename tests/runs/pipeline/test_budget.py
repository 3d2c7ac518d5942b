"""A pipeline's budget holds for all its steps together."""

import pytest

from harness.runs import bash, eventually
from harness.script import Say
from neo_tui.journal.decisions import list_decisions


@pytest.mark.slow
def test_parallel_and_nested_steps_stay_within_the_whole(runs, define, model, user_settings):
    user_settings("budget: {run_usd: 1}")
    define("steps: {a: {agent: reviewer}, b: {agent: reviewer, needs: []}}", "inner")
    define("steps: {one: {pipeline: inner}, two: {pipeline: inner, needs: []}}")
    model.otherwise = lambda sent: Say(
        *bash(f"echo {len(sent['messages'])}").blocks,
        usage={"output_tokens": min(15_000, sent["max_tokens"])},
    )
    id = runs.start("--budget", "2.5", agent="mine")
    eventually(lambda: len(list_decisions(runs.db, pending=True)) == 2)
    assert 1.8 < runs.get(id).cost_usd <= 2.5
