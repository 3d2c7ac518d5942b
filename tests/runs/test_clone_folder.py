"""No new clone's path has a space, though neo's data folder has one on macOS."""

import pytest

from harness.runs import bash, finish
from neo_tui.runs.clone.create import create_clone
from neo_tui.runs.spec import read_spec


@pytest.fixture(autouse=True)
def data(home, monkeypatch):
    monkeypatch.setenv("NEO_HOME", str(home / "Application Support/neo"))
    return home / "Application Support/neo"


def test_a_new_clone_has_no_space_and_is_hidden_from_other_runs(runs, repo, model, home):
    model.script(bash(f"touch {repo.path}/new"), finish(), finish())
    first = runs.start_and_wait()
    clone = runs.clone(first.id)
    assert clone == home / ".local/share/neo/clones" / first.id and (clone / "new").exists()
    assert runs.start_and_wait("--check", f"! cat {clone}/new").status == "completed"


def test_a_clone_in_the_data_folder_still_opens(runs, model, data):
    model.script(finish())
    run = runs.start_and_wait()
    create_clone(read_spec(runs.db, run.id).start, earlier := data / "clones" / run.id)
    (earlier / "unsaved.txt").write_text("work")
    assert "unsaved.txt" in runs.neo("runs", "remove", run.id).stderr
