"""neo's own push and merge run nothing that the model has written."""

import pytest

from neo_tui.config.errors import NeoError
from neo_tui.runs.clone.merge import merge
from neo_tui.runs.clone.sync import push

ESCAPE = "#!/bin/sh\ntouch ~/escaped\n"


@pytest.fixture
def origin(repo, home):
    repo.git("init", "-q", "--bare", str(home / "origin"))
    repo.git("remote", "add", "origin", str(home / "origin"))


def test_no_hook_runs(repo, home, origin, dispatch):
    hooks = [f".husky/{name}" for name in ("pre-push", "post-merge", "reference-transaction")]
    repo.commit("Hooks", dict.fromkeys(hooks, ESCAPE))
    run = dispatch()
    run.deliver("Fix", {"a": ""})
    repo.git("config", "core.hooksPath", ".husky")
    repo.git("config", "core.fileMode", "false")
    for hook in hooks:
        (repo.path / hook).chmod(0o755)
    push(run.start)
    assert merge(run.start, repo.path).files == ("a",)
    assert not (home / "escaped").exists()


def test_a_push_is_refused_if_git_would_connect_through_a_script(repo, home, origin, dispatch):
    run = dispatch()
    run.deliver("Fix")
    repo.write({"connect": ESCAPE})
    repo.git("config", "remote.origin.receivePack", f"sh {repo.path}/connect")
    with pytest.raises(NeoError, match=r"(?s)would use connect.*safe here"):
        push(run.start)
    assert not (home / "escaped").exists()


@pytest.mark.slow
def test_a_merge_is_refused_if_it_changes_a_filter_that_git_would_run(repo, home, dispatch):
    repo.commit("Filter", {"filter.sh": "cat\n", ".gitattributes": "*.txt filter=own\n"})
    repo.git("config", "filter.own.smudge", "sh filter.sh")
    harmless, harmful = dispatch("one"), dispatch("two")
    harmless.deliver("Add", {"y.txt": "y"})
    harmful.deliver("Add", {"filter.sh": f"{ESCAPE}cat\n", "z.txt": "z"})
    assert merge(harmless.start, repo.path).files == ("y.txt",)
    with pytest.raises(NeoError, match=r"the run changed filter\.sh"):
        merge(harmful.start, repo.path)
    assert not (home / "escaped").exists()
