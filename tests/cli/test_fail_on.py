"""`--fail-on` passes only on work that was reviewed, or on a branch with no changes."""

import json

import pytest

from harness.script import Say, call

LOOK, CLEAN = Say(call("changes")), Say(call("findings", findings=[], verdict="approve"))


def review(neo, *flags, typed="/review", cwd=None):
    done = neo("-p", typed, "--fail-on", "critical", "--json", *flags, cwd=cwd)
    result = json.loads(done.stdout)
    return done.returncode, result["verdict"], result["error"]


def test_a_critical_finding_past_the_end_of_its_file_fails(model, neo):
    finding = {"severity": "critical", "file": "README.md", "line": 99, "title": "Do not merge"}
    model.script(Say(call("findings", findings=[finding])), "Do not merge")
    assert review(neo) == (1, "changes_requested", "1 finding at or above critical.")


@pytest.mark.parametrize(
    ("stated", "verdict"), [(None, "incomplete"), ("request_changes", "changes_requested")]
)
def test_an_empty_list_does_not_pass_without_an_approval(model, neo, repo, stated, verdict):
    repo.write({"till.py": "pass\n"})
    model.script(LOOK, Say(call("findings", findings=[], verdict=stated)), "Do not merge")
    assert review(neo)[:2] == (1, verdict)


def test_a_turn_that_recorded_no_review_fails_whatever_an_earlier_one_found(model, neo, repo):
    repo.write({"till.py": "pass\n"})
    model.script(LOOK, CLEAN, "Fine", "Still fine")
    assert review(neo) == (0, "approved", None)
    status, verdict, error = review(neo, "--continue", typed="Look again")
    assert (status, verdict) == (1, None) and "No review was recorded" in error


def test_a_shallow_clone_of_a_branch_fails_with_the_remedy(model, neo, repo, tmp_path):
    repo.git("switch", "-qc", "feature")
    repo.commit("Add a till", {"till.py": "pass\n"})
    repo.git("clone", "-q", "--depth=1", repo.path.as_uri(), str(tmp_path / "ci"))
    model.script(LOOK, CLEAN, "Nothing found")
    status, verdict, error = review(neo, cwd=tmp_path / "ci")
    assert (status, verdict) == (1, "incomplete") and "git fetch --unshallow" in error


@pytest.mark.parametrize("trunk", ["main", "develop"])
def test_a_branch_with_no_changes_passes_and_says_so(model, neo, repo, trunk):
    repo.git("branch", "-M", trunk)
    repo.git("switch", "-qc", "feature")
    model.script(LOOK, "Stopping")
    done = neo("-p", "/review", "--fail-on", "suggestion")
    assert done.returncode == 0 and "There were no changes to review." in done.stderr
    assert f"Nothing differs from {trunk}." in model.sent[0]
