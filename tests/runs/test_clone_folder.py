"""No new clone's path has a space, though neo's data folder has one on macOS."""

import pytest

from harness.runs import bash, finish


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
