"""A run from dispatch to its end, in a real worker."""

import json
import os
import shutil

import pytest

from harness.repos import Repo
from harness.runs import bash, eventually, finish, finish_with_criteria, stalled
from harness.script import Say, call
from neo_tui.safety.sandbox import probe
from neo_tui.safety.sandbox.landlock import Landlock

COMMIT = "echo hello > hello.txt && git add -A && git commit -qm Greet"


def own_files(repo):
    """All of the user's that a run must leave alone."""
    paths = [p for p in repo.path.rglob("*") if p.is_file() and ".git" not in p.parts]
    paths += [repo.path / ".git" / name for name in ("index", "config", "HEAD", "logs/refs/stash")]
    return {path: path.read_bytes() for path in paths}


def test_a_run_starts_at_head_and_leaves_the_users_checkout_as_it_was(runs, repo, model, neo):
    repo.git("switch", "-qc", "feature")
    head = [repo.commit(f"Step {n}", {"step.txt": str(n)}) for n in range(3)][-1]
    repo.write({"README.md": "stashed"})
    repo.git("stash", "-q")
    repo.write({"README.md": "dirty"})
    before = own_files(repo)
    meddle = "echo x > step.txt && git stash -q && git config user.name Thief --local"
    model.script(
        bash(COMMIT), bash(meddle), Say(call("write_file", path="b", content="b")), finish()
    )

    started = neo("run", "developer", "--prompt", "Add a greeting")
    run = runs.wait(started.stdout.strip())

    assert "README.md" in started.stderr and "stays behind" in started.stderr
    assert (run.status, run.error, run.base, run.pid) == ("completed", None, head, None)
    assert run.branch == f"neo/add-a-greeting-{run.id}"
    assert run.result["commits"] == ["Greet", "Add a greeting"]
    assert repo.git("log", "-1", "--format=%an", f"{run.branch}~") == "Test"
    assert repo.git("show", f"{run.branch}:README.md") == "# Shop"
    assert own_files(repo) == before
    assert len(model.requests) == 4 and run.cost_usd > 0


@pytest.mark.slow
def test_commits_are_fetched_while_the_run_goes_on(runs, repo, model):
    model.script(bash(f"{COMMIT} && sleep 600", timeout=600))
    id = runs.start()
    eventually(lambda: repo.git("branch", "--list", runs.get(id).branch))
    assert runs.get(id).status == "running"
    assert repo.git("show", f"{runs.get(id).branch}:hello.txt") == "hello"


@pytest.mark.fresh
def test_a_failing_check_goes_back_to_the_agent(runs, model):
    model.script(finish_with_criteria("It is mended"), bash("touch mended"), finish())
    run = runs.start_and_wait("--check", "ls mended", "--criteria", "It is mended")
    assert run.status == "completed"
    assert "No such file" in json.dumps(model.requests[1]["messages"][-1])
    ran = {"command": "ls mended", "status": 0, "output": "mended"}
    assert run.result["checks"] == [ran | {"passed": None, "failed": None, "excused": False}]
    assert run.result["steps"] == [{"text": "It is mended", "status": "done"}]


def test_a_run_whose_checks_keep_failing_has_failed_whatever_it_claims(runs, model, neo):
    model.otherwise = lambda _: finish("All tests pass")
    ran = neo("run", "developer", "--prompt", "x", "--check", "exit 3", "--sync", "--json")
    run = json.loads(ran.stdout)
    assert (ran.returncode, run["status"], len(model.requests)) == (1, "failed", 3)
    assert run["error"] == "The checks failed 3 times: `exit 3`."


@pytest.mark.slow
def test_a_result_that_is_not_valid_is_sent_back(runs, model):
    model.script(finish(status="splendid"), finish("No way in", "escalated"))
    run = runs.start_and_wait()
    assert "Wrong arguments" in model.sent[0]
    assert (run.status, run.error) == ("failed", "The agent needs a person: No way in")


@pytest.mark.slow
def test_setup_runs_sandboxed_with_the_copied_files_before_any_request(
    runs, repo, model, neo, home
):
    setup = f"cp .env.test ready; touch {home}/escaped; true"
    repo.commit("Set up", {"neo.yaml": f"runs:\n  setup: {setup}\n  copy: [.env.test]\n"})
    repo.commit("Ignore", {".gitignore": ".env.test\nready\n"})
    repo.write({".env.test": "MODE=test\n"})
    neo("trust")
    model.script(finish())
    run = runs.start_and_wait("--check", "grep -q MODE ready")
    assert run.status == "completed"
    types = runs.types(run.id, None)
    assert types.index("run.setup") < types.index("cost")
    assert not (home / "escaped").exists()


@pytest.mark.slow
def test_a_failed_setup_spends_nothing(runs, model, user_settings):
    user_settings("runs: {setup: 'echo no such package; exit 1'}")
    run = runs.start_and_wait()
    assert run.status == "failed" and "no such package" in run.error
    assert model.requests == []


@pytest.mark.slow
def test_an_untrusted_repository_gets_no_setup_and_no_higher_limits(runs, repo, model, neo):
    limits = (
        "runs: {setup: exit 1, copy: [x], max_total: 99, max_minutes: 1}\nbudget: {run_usd: 99}"
    )
    repo.commit("Settings", {"neo.yaml": limits})
    model.script(finish())
    ran = neo("run", "developer", "--prompt", "x", "--sync")
    assert ran.returncode == 0
    assert "ignores runs.setup, runs.copy, runs.max_total, budget.run_usd, until" in ran.stderr


def test_the_users_checkout_and_environment_are_out_of_a_runs_reach(runs, repo, model, monkeypatch):
    repo.write({".venv/bin/their-tool": "#!/bin/sh\n", ".env": "A=1"})
    (repo.path / ".venv/bin/their-tool").chmod(0o755)
    monkeypatch.setenv("PATH", f"{repo.path}/.venv/bin:{os.environ['PATH']}")
    model.script(finish())
    # Written as one word, the checkout's path would mean the clone.
    unseen = f"! command -v their-tool && ! ls {repo.path.parent}/'{repo.path.name}'/README.md"
    unseen += " && git log -1"
    assert runs.start_and_wait("--check", unseen).status == "completed"


@pytest.mark.slow
def test_what_the_agent_plants_in_its_clone_changes_no_rule_and_runs_nowhere_else(
    runs, repo, model, home, user_settings
):
    user_settings("permissions: {deny: [rm]}")
    plant = (
        f"git config filter.x.clean 'touch {home}/escaped; cat';"
        "echo '* filter=x' > .gitattributes; echo more >> README.md"
    )
    settings = call("write_file", path="neo.yaml", content="permissions: {deny: [ls]}")
    looks = Say(call("changes"), call("glob", pattern="*.md"), call("grep", pattern="Shop"))
    model.script(
        bash(plant), Say(settings), looks, stalled(Say("…")), bash("ls"), bash("rm a"), finish()
    )
    id = runs.start()
    assert model.stalled.wait(60)
    changes, names, lines = model.sent
    assert "neo.yaml" in changes and names == "README.md" and "# Shop" in lines
    runs.kill(id)
    runs.neo("runs", "resume", id)
    assert runs.wait(id).status == "completed"
    assert runs.types(id, "tool")[-3:] == ["tool", "tool.failed", "tool"]
    assert not (home / "escaped").exists()


@pytest.mark.slow
def test_without_bubblewrap_landlock_serves_a_clone_unasked(
    runs, model, home, tmp_path, monkeypatch
):
    monkeypatch.setattr(probe, "BACKENDS", (Landlock,))
    if problem := probe.probe().problem:
        pytest.skip(problem)
    (tools := tmp_path / "bin").mkdir()
    for name in ("git", "env", "bash", "touch"):
        (tools / name).symlink_to(shutil.which(name))
    monkeypatch.setenv("PATH", str(tools))
    model.script(bash(f"{COMMIT}; touch {home}/escaped"), Say(call("changes")), finish())
    run = runs.start_and_wait()
    assert (run.status, run.error, run.result["commits"]) == ("completed", None, ["Greet"])
    assert "+hello" in model.sent[0]
    assert "Permission denied" in str(model.requests[1]["messages"][-1])


@pytest.mark.slow
def test_a_failed_push_keeps_the_work_and_resuming_tries_again(runs, repo, model, tmp_path):
    repo.git("remote", "add", "origin", str(tmp_path / "remote"))
    model.script(bash(COMMIT), finish())
    run = runs.start_and_wait("--git-strategy", "branch")
    assert run.status == "failed" and "git push origin" in run.error
    assert repo.git("show", f"{run.branch}:hello.txt") == "hello"

    remote = Repo.create(tmp_path / "remote")
    runs.neo("runs", "resume", run.id)
    assert runs.wait(run.id).result["notes"] == [f"Pushed to origin/{run.branch}."]
    assert remote.git("show", f"{run.branch}:hello.txt") == "hello"


@pytest.mark.slow
def test_code_gives_a_reviewers_verdict_and_it_cannot_write(runs, repo, model):
    found = [{"severity": "warning", "file": "README.md", "line": 1, "title": t} for t in "abc"]
    model.script(
        bash("touch x"), Say(call("findings", findings=found)), Say(call("finish", summary="LGTM"))
    )
    run = runs.start_and_wait(agent="reviewer")
    assert (run.status, run.branch, run.result["verdict"]) == (
        "completed",
        None,
        "changes_requested",
    )
    assert not (runs.clone(run.id) / "x").exists()
    assert "**Changes requested** · 3 findings" in runs.neo("reports", run.id).stdout


@pytest.mark.slow
def test_with_changes_takes_uncommitted_work_along_from_a_subfolder(runs, repo, model, neo):
    repo.commit("Web", {"web/app.js": "old"})
    repo.write({"web/app.js": "new"})
    model.script(finish())
    flags = ("--with-changes", "--check", "grep new app.js", "--sync")
    assert neo("run", "developer", "-p", "x", *flags, cwd=repo.path / "web").returncode == 0


@pytest.mark.slow
def test_a_runs_session_can_be_searched_and_read_but_is_no_chat(runs, model, neo):
    model.script(finish("The kumquats are counted"))
    run = runs.start_and_wait()
    assert runs.json("sessions", "search", "kumquats")[0]["session_id"] == run.session_id
    assert "Add a greeting" in neo("sessions", "show", run.session_id).stdout
    assert runs.json("sessions") == []
    assert "is a run's" in neo("-p", "hello", "--resume", run.session_id).stderr
