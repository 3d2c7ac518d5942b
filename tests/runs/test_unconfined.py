"""Runs with no sandbox around them."""

import pytest

from harness.runs import bash, eventually, finish

WORK = "echo hello > hello.txt && git add -A && git commit -qm Greet && git config shop.was here"


@pytest.fixture
def no_sandbox(tmp_path, monkeypatch):
    """In every process that the test starts."""
    (tmp_path / "sitecustomize.py").write_text(
        "from neo_tui.safety.sandbox import probe\nprobe.BACKENDS = ()\n"
    )
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))


@pytest.mark.slow
def test_with_no_sandbox_commands_and_checks_wait_for_a_yes(no_sandbox, runs, repo, model, neo):
    model.script(bash(WORK), finish())
    id = runs.start("--check", "touch checked")
    first = runs.wait_for_decision(id)
    assert WORK in first.context and not (runs.clone(id) / "hello.txt").exists()
    neo("decision", "answer", first.id, "1")
    (second,) = eventually(lambda: runs.json("decision", "pending"))
    assert "touch checked" in second["context"]
    neo("decision", "answer", second["id"], "1")
    run = runs.wait(id)
    assert (run.status, repo.git("show", f"{run.branch}:hello.txt")) == ("completed", "hello")
    assert neo("runs", "merge", id).returncode == 0 and repo.read("hello.txt") == "hello\n"


@pytest.mark.slow
def test_a_yolo_run_asks_nothing_and_spares_the_checkout_and_the_key(runs, repo, model, neo):
    config = repo.read(".git/config")
    model.script(bash(f"printenv > env.txt; {WORK}"), finish())
    started = neo("--yolo", "run", "developer", "-p", "Greet", "--check", "test -f hello.txt")
    run = runs.wait(started.stdout.strip())
    assert (run.status, run.result["commits"]) == ("completed", ["Greet"])
    assert "sk-ant-test" not in repo.git("show", f"{run.branch}:env.txt")
    assert (repo.read(".git/config"), repo.git("status", "--porcelain")) == (config, "")
    assert runs.json("decision", "list") == []


def test_a_check_may_hold_bytes_that_are_not_text(runs, model):
    model.script(finish())
    assert runs.start_and_wait("--check", "true # \udcff").status == "completed"


def test_a_check_that_names_the_checkout_tests_the_runs_code(runs, repo, model, neo):
    repo.write({"hello.txt": "the user's\n"})
    model.script(bash(WORK), finish())
    check = f"cat {repo.path}/hello.txt"
    started = neo("--yolo", "run", "developer", "-p", "Greet", "--check", check)
    assert runs.wait(started.stdout.strip()).result["checks"][0]["output"] == "hello"
