import os
import signal

import pytest

from harness.agents import commit, review
from harness.driver import until
from harness.runs import bash, eventually, finish, stalled
from harness.script import Say, call
from neo_tui.config.errors import NeoError, UsageError
from neo_tui.config.paths import Project
from neo_tui.runs import control
from neo_tui.runs.dispatch import dispatch
from neo_tui.runs.order import Order
from neo_tui.runs.spec import RunTarget, read_progress, read_spec
from neo_tui.runs.store import list_runs, list_step_runs


def statuses(run):
    return [step["status"] for step in run.result["steps"]]


@pytest.mark.slow
def test_a_pipeline_starts_at_the_commit_that_its_caller_chose(runs, define, repo):
    define("steps: {say: {run: 'true'}}")
    target = RunTarget(repo.git("rev-parse", "HEAD"))
    repo.commit("Later", {"later.py": ""})
    run, _ = dispatch(runs.db, Project.at(repo.path), Order("mine", "Go"), target=target)
    assert runs.wait(run.id).base == target.at


@pytest.mark.slow
def test_values_reach_a_command_as_data(runs, define, repo):
    define("""
        args: {name: {required: true}}
        steps:
          say: {run: 'printf "%s\\n" "$NAME" second', env: {NAME: "{{ args.name }}"}}
          each:
            for_each: steps.say.output
            run: 'echo "$LINE" >> lines.txt'
            env: {LINE: "{{ item }}"}
            read_only: false
    """)
    name = "$(touch owned) `id`; {{ goal }}"
    run = runs.start_and_wait("--arg", f"name={name}", agent="mine")
    assert run.status == "completed" and run.result["files"] == ["lines.txt"]
    assert repo.git("show", f"{run.branch}:lines.txt") == f"{name}\nsecond"


@pytest.mark.slow
def test_a_pipeline_resumes_at_its_failed_step_with_the_users_commits(runs, define, repo):
    define("""
        steps:
          first: {run: echo once >> count.txt, read_only: false}
          second: {run: test -f key.txt}
          third: {approval: Never asked, when: steps.second.exit_status != 0}
    """)
    run = runs.start_and_wait(agent="mine")
    assert run.status == "failed" and run.error.startswith(
        "Second: `test -f key.txt` exited with 1"
    )
    assert statuses(run) == ["done", "failed", "pending"]
    repo.git("switch", run.branch)
    repo.commit("Add the key", {"key.txt": "key\n"})
    repo.git("switch", "main")
    run = runs.wait(control.resume(runs.db, run.id).id)
    assert run.status == "completed" and statuses(run) == ["done", "done", "skipped"]
    assert repo.git("show", f"{run.branch}:count.txt") == "once"
    assert run.result["files"] == ["count.txt", "key.txt"]


def by_hand(repo, branch, name):
    repo.git("switch", branch)
    repo.commit(name, {f"{name}.txt": "mine\n"})
    repo.git("switch", "main")


@pytest.mark.slow
def test_what_a_person_commits_is_built_on_and_delivered(runs, define, repo, model):
    define("steps: {work: {agent: developer}, ask: {approval: Go on}}")
    model.script(commit("one")[0], finish("Stuck", "failed"), *commit("two"))
    run = runs.start_and_wait(agent="mine")
    by_hand(repo, run.branch, "help")
    decision = runs.wait_for_decision(control.resume(runs.db, run.id).id)
    by_hand(repo, run.branch, "polish")
    control.answer(runs.db, decision.id, "yes")
    run = runs.wait(run.id)
    assert (run.result["commits"], run.result["notes"]) == (["one", "help", "two", "polish"], [])
    with pytest.raises(NeoError, match="no longer needs"):
        control.resume(runs.db, list_step_runs(runs.db, run.id)[0].id)


@pytest.mark.slow
def test_the_branch_catches_up_after_it_was_checked_out_or_amended(runs, define, repo, model):
    define("steps: {a: {agent: developer}, ask: {approval: Go on}, b: {agent: developer}}")

    def look_at_it(_):
        eventually(lambda: repo.git("branch", "--list", "work"))
        repo.git("switch", "work")
        return commit("two")[0]

    amend = bash("git commit -q --amend -m better")
    model.script(commit("one")[0], look_at_it, finish(), amend, finish())
    decision = runs.wait_for_decision(id := runs.start("--branch", "work", agent="mine"))
    repo.git("switch", "main")
    control.answer(runs.db, decision.id, "yes")
    assert runs.wait(id).status == "completed"
    assert repo.git("log", "--format=%s", "work").split() == ["better", "one", "Start"]


@pytest.mark.slow
def test_a_command_that_was_cut_short_or_failed_leaves_nothing_behind(runs, define, repo):
    define("""
        steps:
          slow: {run: echo x >> f.txt; sleep 3, read_only: false}
          bad: {run: echo y >> f.txt; false, read_only: false, may_fail: true}
    """)
    id = runs.start(agent="mine")
    step = eventually(lambda: list_step_runs(runs.db, id))[0]
    eventually((runs.clone(step.id) / "f.txt").exists)
    runs.kill(step.id)
    assert "may have had effects" in runs.wait(id).error
    run = runs.wait(control.resume(runs.db, id).id)
    assert run.status == "completed" and repo.git("show", f"{run.branch}:f.txt") == "x"


@pytest.mark.slow
def test_a_killed_pipeline_is_merged_with_the_step_that_outlived_it(runs, define, repo, model):
    define("steps: {work: {agent: developer}}")
    model.script(commit("one")[0], stalled(finish()), finish())
    id = runs.start(agent="mine")
    assert model.stalled.wait(60)
    runs.kill(id)
    assert "is running" in runs.neo("runs", "merge", id).stderr
    model.release.set()
    runs.wait(list_step_runs(runs.db, id)[0].id)
    assert runs.json("runs", "merge", id)["files"] == ["one.txt"]


def test_for_each_refuses_a_truncated_list(runs, define):
    define("steps: {a: {run: seq 2000}, b: {run: 'true', for_each: steps.a.output}}")
    assert "so it was cut" in runs.start_and_wait(agent="mine").error


@pytest.mark.slow
def test_an_approval_holds_no_slot_outlives_a_kill_and_a_no_stops_it(runs, define, user_settings):
    user_settings("runs: {max_total: 1}")
    define("steps: {ask: {approval: 'Ship {{ goal }}?'}, ship: {run: 'true'}}")
    decision = runs.wait_for_decision(id := runs.start(agent="mine", goal="it"))
    assert decision.question == "Ship it?"
    assert runs.kill(id).status == "interrupted"
    assert control.answer(runs.db, decision.id, "no").notes == [f"Resumed run {id}."]
    assert "You said no" in runs.wait(id).error and list_step_runs(runs.db, id) == []
    control.resume(runs.db, id)
    control.answer(runs.db, runs.wait_for_decision(id).id, "yes")
    assert runs.wait(id).status == "completed"


@pytest.mark.slow
def test_a_nested_pipeline_only_narrows(runs, define, model):
    define(
        """
        args: {word: {enum: [a, b], required: true}}
        steps: {work: {agent: developer, prompt: "{{ goal }} {{ args.word }}", budget: 5}}
        result: {said: "{{ steps.work.summary }}"}
        """,
        "inner",
    )
    define("""
        steps:
          call: {pipeline: inner, prompt: Look, with: {word: b}, read_only: true, budget: 2}
        result: {summary: "It said {{ steps.call.said }}"}
    """)
    model.script(bash("echo x > x.txt"), finish("no"))
    run = runs.start_and_wait(agent="mine")
    assert (run.branch, run.result["summary"]) == (None, "It said no")
    assert "Look b" in str(model.requests[0]["messages"]) and "x.txt was discarded" in model.sent[0]
    assert "edit_file" not in [tool["name"] for tool in model.requests[0]["tools"]]
    assert read_progress(runs.db, list_step_runs(runs.db, run.id)[0].id).budget_usd == 2


@pytest.mark.slow
def test_steering_a_pipeline_steers_its_step(runs, define, model):
    define("steps: {work: {agent: developer}, after: {run: 'true'}}")
    model.script(bash("echo x > x.txt"), stalled(finish()), stalled(finish()), stalled(finish()))
    id = runs.start(agent="mine")
    assert model.stalled.wait(60)
    assert control.pause(runs.db, id).status == "paused"
    (step,) = list_step_runs(runs.db, id)
    assert step.status == "paused" and [f.path for f in control.diff(runs.db, id)] == ["x.txt"]
    control.nudge(runs.db, id, "Use tabs")
    control.resume(runs.db, id)
    eventually(lambda: len(model.requests) == 3)
    assert "Use tabs" in model.sent
    os.kill(runs.get(step.id).pid, signal.SIGKILL)  # The pipeline brings it back by itself.
    eventually(lambda: len(model.requests) == 4)
    assert control.cancel(runs.db, id).status == "cancelled"
    assert [each.status for each in list_step_runs(runs.db, id)] == ["cancelled"]
    with pytest.raises(UsageError, match=f"Only its pipeline, {id}"):
        control.remove(runs.db, step.id)


@pytest.mark.slow
def test_a_steps_question_is_the_pipelines(runs, define, model):
    define("steps: {work: {agent: developer}}")
    model.script(Say(call("ask", question="Which?")), finish())
    decision = runs.wait_for_decision(id := runs.start(agent="mine"))
    assert decision.id in runs.neo("runs", id).stdout
    control.answer(runs.db, decision.id, "That one")
    assert runs.wait(id).status == "completed" and model.sent == ["That one"]


@pytest.mark.slow
def test_parallel_steps_share_one_budget(runs, define, scripted_agents):
    define("steps: {a: {agent: reviewer}, b: {agent: reviewer, needs: []}}")
    scripted_agents(reviewer=lambda _: review())
    run = runs.start_and_wait("--budget", "3", agent="mine")
    first, second = list_step_runs(runs.db, run.id)
    caps = [read_spec(runs.db, step.id).order.budget_usd for step in (first, second)]
    assert caps == [3, 3 - first.cost_usd] and second.created_at >= first.ended_at


@pytest.mark.slow
def test_the_orders_checks_come_last_and_a_fixer_makes_them_pass(runs, define, scripted_agents):
    define("steps: {work: {agent: developer}}")
    team = scripted_agents(developer=lambda _: commit("half"), fixer=lambda _: commit("rest"))
    run = runs.start_and_wait(
        "--check", "cat rest.txt", "--check", "echo '{{ goal }}'", agent="mine"
    )
    assert run.status == "completed" and run.result["commits"] == ["half", "rest"]
    assert "No such file" in team.turns[1].task
    assert [check["status"] for check in run.result["checks"]] == [0, 0]


def test_nothing_starts_on_a_wrong_order(runs, define, repo):
    define("steps: {a: {run: make}}", "theirs", repo.path)
    for arguments, words in [
        (["feature"], "feature needs a prompt"),
        (["featur", "-p", "x"], "Did you mean feature?"),
        (["feature", "-p", "x", "--arg", "a=b"], "no argument 'a'"),
        (["developer", "-p", "x", "--arg", "a=b"], "only a pipeline takes --arg"),
        (["feature", "-p", "x", "--git-strategy", "merge"], "only epic does"),
        (["epic", "--arg", f"issue={os.environ['ANTHROPIC_API_KEY']}"], "holds a secret"),
        (["audit", "--git-strategy", "pr"], "read-only"),
        (["theirs", "-p", "x"], "waits for `neo trust`: make"),
    ]:
        refused = runs.neo("run", *arguments)
        assert refused.returncode == 2 and words in refused.stderr
    assert list_runs(runs.db) == []


def test_trust_lasts_until_a_command_changes(runs, define, repo):
    define("steps: {a: {run: make}}", "theirs", repo.path)
    assert 'pipelines.theirs: ["make"]' in runs.neo("trust").stdout
    assert [each["trusted"] for each in runs.json("pipelines") if each["name"] == "theirs"] == [
        True
    ]
    define("steps: {a: {run: make install}}", "theirs", repo.path)
    assert "neo trust" in runs.neo("run", "theirs", "-p", "x").stderr


async def test_a_slash_command_starts_a_pipeline_after_approval_and_the_chat_is_told(
    runs, define, repo, open_chat
):
    text = "description: Say it\nargs: {word: }\n"
    text += "steps: {a: {run: echo $W, env: {W: '{{ args.word }}'}}}"
    define(text + "\nresult: {summary: '{{ steps.a.output }}, {{ goal }}'}", "say", repo.path)
    driver = open_chat()
    assert [(c.text, c.description) for c in await driver.chat.completer.complete("/say")] == [
        ("/say", "Say it")
    ]
    driver.answers.append(1)
    await driver.chat.submit('/Say --arg word="two words" now')
    await until(lambda: list_runs(runs.db)[0].ended_at)
    assert list_runs(runs.db)[0].result["summary"] == "two words, now"
    assert list_runs(runs.db)[0].chat_id == driver.chat.session.store.id


def test_a_pipeline_that_is_started_with_p_is_named_with_its_id(define, neo, runs):
    define("steps: {agree: {question: 'Where to?'}}")
    said = neo("-p", "/mine the cart").stdout
    assert said == f"Started run {runs.json('runs')[0]['id']} (mine): the cart\n"
