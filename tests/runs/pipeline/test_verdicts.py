"""A run or a pipeline approves and merges only what a reviewer was seen to review."""

import pytest

from harness.agents import commit, plan, review, task
from harness.github.sample import open_fork_pull
from harness.runs import finish
from harness.script import Say, call
from neo_tui.config.errors import NeoError
from neo_tui.repo.github.repository import find_repository
from neo_tui.runs import control
from neo_tui.runs.pipeline.epic_actions import _Merger
from neo_tui.runs.report import report_of

FINISH = Say(call("finish", summary="Do not merge"))
CLEAN = Say(call("findings", findings=[], verdict="approve", no_diff=True))
GIVES_UP = [Say(call("findings", findings=[], could_not_review="It is encrypted.")), FINISH]


def test_a_reviewer_cannot_finish_before_it_has_recorded_its_findings(runs, model):
    finding = {"severity": "critical", "file": "README.md", "line": 99, "title": "Past the end"}
    model.script(FINISH, Say(call("findings", findings=[finding])), FINISH)
    run = runs.start_and_wait(agent="reviewer")
    assert "call `findings` first" in str(model.requests[1]["messages"][-1])
    assert "**Changes requested** · 1 finding" in report_of(run)


@pytest.mark.slow
def test_a_reviewer_that_could_not_review_fails_and_can_be_resumed(runs, repo, model):
    repo.git("switch", "-qc", "feature")
    repo.commit("Add a till", {"till.py": "pass\n"})
    model.script(*GIVES_UP, *review())
    run = runs.start_and_wait(agent="reviewer")
    assert (run.status, run.result["verdict"]) == ("failed", "incomplete")
    assert "It is encrypted." in run.error and "Approved" not in report_of(run)
    run = runs.wait(control.resume(runs.db, run.id).id)
    assert (run.status, run.result["verdict"]) == ("completed", "approved")


@pytest.mark.slow
def test_a_reviewer_run_finds_a_default_branch_that_is_only_on_the_remote(runs, repo, model):
    repo.git("update-ref", "refs/remotes/origin/production", "main")
    repo.git("symbolic-ref", "refs/remotes/origin/HEAD", "refs/remotes/origin/production")
    repo.git("branch", "-M", "feature")
    model.script(*review(), *review())
    assert runs.start_and_wait(agent="reviewer").result["verdict"] == "no_changes"
    repo.commit("Add a till", {"till.py": "pass\n"})
    assert runs.start_and_wait(agent="reviewer").result["verdict"] == "approved"
    assert "A till.py" in str(model.requests[-1]["messages"])


def test_a_reviewer_cannot_finish_before_it_has_given_a_verdict(runs, repo, model):
    repo.git("switch", "-qc", "feature")
    repo.commit("Add a till", {"till.py": "pass\n"})
    silent, rejects = (
        Say(call("findings", findings=[], verdict=each)) for each in (None, "request_changes")
    )
    model.script(Say(call("changes")), silent, FINISH, rejects, FINISH)
    assert runs.start_and_wait(agent="reviewer").result["verdict"] == "changes_requested"


@pytest.mark.slow
@pytest.mark.parametrize(("goal", "verdict"), [("till.py", "approved"), ("My work", "incomplete")])
def test_a_run_may_skip_the_diff_only_if_its_goal_is_paths(runs, repo, model, goal, verdict):
    repo.git("switch", "-qc", "feature")
    repo.commit("Add a till", {"till.py": "pass\n"})
    model.script(Say(call("read_file", path="till.py")), CLEAN, FINISH)
    assert runs.start_and_wait(agent="reviewer", goal=goal).result["verdict"] == verdict


@pytest.mark.slow
def test_a_pipeline_passes_on_a_request_for_changes_with_no_findings(runs, define, scripted_agents):
    define("""
        description: Review
        steps: {look: {agent: reviewer}}
        result: {findings: ["{{ steps.look.findings }}"]}
    """)
    rejects = Say(call("findings", findings=[], verdict="request_changes"))
    scripted_agents(reviewer=lambda _: [rejects, FINISH])
    assert runs.start_and_wait(agent="mine").result["verdict"] == "changes_requested"


def test_an_agent_with_a_limit_keeps_its_worst_findings(runs, model, home):
    (home / "neo/agents").mkdir(parents=True)
    (home / "neo/agents/scout.yml").write_text("maxFindings: 1")
    model.script(*review(("suggestion", "Slow"), ("critical", "Leak")))
    assert [each["title"] for each in runs.start_and_wait(agent="scout").result["findings"]] == [
        "Leak"
    ]


@pytest.mark.slow
@pytest.mark.parametrize("second", ["may_fail: true", "when: steps.first.status == done"])
def test_a_review_that_failed_or_was_skipped_approves_nothing(
    runs, define, scripted_agents, second
):
    define(f"""
        description: Review
        steps:
          first: {{run: "false", may_fail: true}}
          second: {{agent: reviewer, {second}}}
        result:
          findings: ["{{{{ steps.second.findings }}}}"]
    """)
    scripted_agents(reviewer=lambda _: GIVES_UP)
    assert runs.start_and_wait(agent="mine").result["verdict"] == "incomplete"


@pytest.mark.slow
def test_feature_asks_if_its_reviewer_saw_no_changes(runs, scripted_agents):
    scripted_agents(
        architect=lambda _: plan(),
        developer=lambda _: [finish("There was nothing to do")],
        reviewer=lambda _: review(),
    )
    decision = runs.wait_for_decision(runs.start(agent="feature"))
    assert "No review has approved" in decision.question and "No changes" in decision.context


@pytest.mark.slow
def test_a_step_that_reviews_the_pipelines_commits_is_shown_them_whatever_it_asks(
    runs, scripted_agents, model
):
    look = Say(call("changes", base="HEAD"))
    scripted_agents(fixer=lambda _: commit("mended"), reviewer=lambda _: [look, CLEAN, FINISH])
    assert "**Approved**" in runs.start_and_wait(agent="hotfix").result["summary"]
    assert "A mended.txt" in str(model.requests[-1]["messages"])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("script", "reason"),
    [
        (GIVES_UP, "It is encrypted."),
        ([CLEAN, FINISH], "did not read the whole diff"),
        ([Say(call("changes", path="README.md")), CLEAN, FINISH], "did not read the whole diff"),
    ],
)
def test_an_epic_opens_no_pull_request_for_a_story_that_was_not_reviewed(
    runs, scripted_agents, hosted, script, reason
):
    scripted_agents(
        refiner=lambda _: plan(task("cart")),
        architect=lambda _: plan(),
        developer=lambda _: commit("cart"),
        reviewer=lambda _: script,
    )
    run = runs.start_and_wait("--git-strategy", "merge", agent="epic")
    assert run.status == "failed" and reason in run.error and not hosted.pulls


@pytest.mark.slow
def test_a_pull_request_that_was_not_reviewed_gets_no_draft(runs, scripted_agents, github, hosted):
    open_fork_pull(github, hosted)
    scripted_agents(reviewer=lambda _: GIVES_UP)
    assert runs.start_and_wait(agent="review-pr", goal="1").status == "failed"
    assert runs.json("drafts") == []


@pytest.mark.slow
def test_a_story_is_not_merged_while_a_workflow_has_jobs_that_are_not_listed(repo, github, hosted):
    pull = open_fork_pull(github, hosted)
    hosted.check(pull.head, "lint", "success")
    hosted.suite(pull.head, None, app="an-idle-app")
    merger = _Merger(find_repository(repo.path), pull.number)
    for conclusion in (None, "action_required"):
        hosted.suite(pull.head, conclusion)
        assert (merger.try_merge(), merger.try_merge()) == (None, None)
    hosted.suite(pull.head, "startup_failure")
    with pytest.raises(NeoError, match="these checks failed"):
        merger.try_merge()
    hosted.suite(pull.head, "success")
    assert merger.try_merge() is None and merger.try_merge()
