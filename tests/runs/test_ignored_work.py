"""All of a run's work is fetched, or else is named and kept."""

import os
import time

import pytest

from harness.runs import bash, eventually, finish
from harness.script import Say, call
from neo_tui.runs.clone.kept_output import kept_output_dir, measure_kept_output

WRITE = "mkdir -p src/lib && echo true > src/lib/util.sh && echo '. src/lib/util.sh' > app.sh"


@pytest.fixture(autouse=True)
def ignoring(repo):
    repo.commit("Ignore", {".gitignore": "lib/\nbuild/\n"})


@pytest.mark.slow
def test_a_check_fails_until_the_ignored_file_is_committed(runs, repo, model, neo):
    model.script(bash(WRITE), finish(), bash("git add -f src/lib/util.sh"), finish())
    run = runs.start_and_wait("--check", "sh app.sh")
    assert "which are in no commit: src/lib/util.sh" in str(model.requests[2])
    assert (run.status, run.result["notes"]) == ("completed", [])
    assert neo("runs", "merge", run.id).returncode == 0
    assert repo.read("src/lib/util.sh") == "true\n"


@pytest.mark.slow
@pytest.mark.parametrize("name", ["developer", "one"])
def test_an_ignored_file_is_named_and_only_force_removes_it(runs, model, neo, home, name):
    (home / "neo/pipelines").mkdir(parents=True)
    (home / "neo/pipelines/one.yml").write_text("steps: {build: {agent: developer}}")
    model.script(bash(WRITE), finish())
    run = runs.start_and_wait(agent=name)
    assert "files that git ignores (src/lib/util.sh)" in neo("runs", run.id).stdout
    refused = neo("runs", "remove", run.id)
    assert refused.returncode == 1 and "src/lib/util.sh" in refused.stderr
    assert len(list(home.glob("neo/**/clones/*/src/lib/util.sh"))) == 1
    assert neo("runs", "remove", run.id, "--force").returncode == 0
    assert list(home.glob("neo/**/clones/*")) == []


@pytest.mark.slow
def test_a_check_uses_the_agents_build_which_needs_no_force_to_remove(runs, repo, model, neo):
    make = "mkdir -p build && cp README.md build/readme && date +%N > build/report"
    repo.commit("Build", {"make.sh": make})
    model.script(bash("echo more >> README.md && sh make.sh > /dev/null"), finish())
    run = runs.start_and_wait("--check", "cmp README.md build/readme && date +%N > build/report")
    assert (run.status, run.result["files"]) == ("completed", ["README.md"])
    assert run.result["notes"] == ["Not committed, as it is build output: build/."]
    assert neo("runs", "remove", run.id).returncode == 0


@pytest.mark.slow
@pytest.mark.parametrize(
    "writing",
    [
        Say(call("write_file", path="src/build/a.sh", content="true")),
        bash("mkdir -p src/build; cd src && cd build && cat > a.sh <<E\ntrue\nE"),
        bash("mkdir -p src/old && echo true > src/old/a.sh && mv src/old src/build"),
    ],
)
def test_what_the_agent_wrote_is_work_though_a_passing_check_writes_there(
    runs, model, neo, writing
):
    model.script(writing, finish())
    check = "test ! -e src/build/a.sh && mkdir -p src/build && touch src/build/a.sh"
    run = runs.start_and_wait("--check", check)
    assert run.status == "completed"
    assert "files that git ignores (src/build/a.sh)" in neo("runs", "remove", run.id).stderr
    assert (runs.clone(run.id) / "src/build/a.sh").read_text().strip() == "true"


@pytest.mark.slow
def test_an_ordinary_run_with_a_build_is_quiet_and_removable(runs, model, neo, user_settings):
    user_settings("runs: {setup: mkdir -p build && cp README.md build/readme}")
    check = "cmp README.md build/readme && date +%N > build/report && touch junit.xml"
    work = "echo more >> README.md && cp README.md build/readme"
    model.script(bash(work), finish())
    run = runs.start_and_wait("--check", check)
    assert (run.status, run.result["files"], run.result["notes"]) == (
        "completed",
        ["README.md"],
        [],
    )
    assert neo("runs", "remove", run.id).returncode == 0


def test_what_a_passing_check_does_to_a_tracked_file_is_committed(runs, repo, model):
    model.script(finish())
    run = runs.start_and_wait("--check", "echo tidy > README.md", "--check", "grep tidy README.md")
    assert repo.git("show", f"{run.branch}:README.md") == "tidy"


@pytest.mark.slow
def test_a_worker_killed_during_a_check_loses_nothing(runs, model, neo):
    model.script(bash(WRITE), finish())
    id = runs.start("--check", "touch checking; sleep 600")
    eventually((runs.clone(id) / "checking").exists)
    runs.kill(id)
    assert "src/lib/util.sh" in neo("runs", "remove", id).stderr
    assert (runs.clone(id) / "src/lib/util.sh").read_text() == "true\n"


def test_a_removal_that_was_cut_short_is_finished_by_the_next(runs, model, neo):
    model.script(finish())
    clone = runs.clone(id := runs.start_and_wait().id)
    clone.rename(clone.with_name(f".{id}.removed"))
    assert neo("runs", "remove", id).returncode == 0
    assert list(clone.parent.iterdir()) == []


@pytest.mark.slow
@pytest.mark.parametrize(("made", "is_kept"), [("rows.csv", True), ("build/a.o", False)])
def test_a_failed_commands_clone_stays_if_it_holds_work(runs, neo, home, made, is_kept):
    (home / "neo/pipelines").mkdir(parents=True)
    step = f"{{run: mkdir build; touch {made}; false, read_only: false}}"
    (home / "neo/pipelines/one.yml").write_text(f"steps: {{make: {step}}}")
    run = runs.start_and_wait(agent="one")
    assert run.status == "failed" and "touch" in run.error
    assert (f"uncommitted work ({made})" in neo("runs", run.id).stdout) == is_kept
    assert bool(list(home.glob(f"neo/**/clones/*/{made}"))) == is_kept
    assert bool(neo("runs", "remove", run.id).returncode) == is_kept


@pytest.mark.slow
def test_a_merge_deletes_the_clone_and_keeps_what_a_script_built_for_a_week(runs, model, neo):
    script = "mkdir build; echo measured > build/results"
    model.script(
        Say(call("write_file", path="run.sh", content=script)), bash("sh run.sh"), finish()
    )
    run = runs.start_and_wait()
    assert "build output (build/) stays in" in neo("runs", "merge", run.id).stdout
    kept = kept_output_dir() / run.id
    assert (kept / "build/results").read_text() == "measured\n"
    assert not runs.clone(run.id).exists() and "run.sh" in neo("runs", "diff", run.id).stdout
    assert measure_kept_output() == len("measured\n")
    os.utime(kept, (0, time.time() - 8 * 86_400))
    assert measure_kept_output() == 0


@pytest.mark.slow
def test_a_merge_leaves_a_clone_that_holds_other_work(runs, model, neo):
    model.script(bash(WRITE), finish())
    run = runs.start_and_wait()
    assert neo("runs", "merge", run.id).returncode == 0
    assert (runs.clone(run.id) / "src/lib/util.sh").exists()
