import re

import pytest

from harness.runs import bash, eventually, finish

RUNS = 12


@pytest.mark.slow
@pytest.mark.timeout(900)
def test_twelve_runs_on_two_nodes_outlive_one_with_every_commit(
    cluster, runs, repo, model, user_settings
):
    made = {}  # by goal: the commit that its agent was told of

    def answer(request):
        said = str(request["messages"])
        goal = re.search(r"Task \d+", said)[0]
        if "MADE second" in said:
            return finish()
        if not (first := re.search(r"MADE first (\w{40})", said)):
            name, wait = "first", ""
        else:
            made[goal], name = first[1], "second"
            wait = "until [ -e ~/go ]; do sleep 1; done; "
        report = "git log -1 --format='MADE %s %H'"
        work = f"echo {goal} > {name}; git add .; git commit -qm {name}; {report}"
        return bash(wait + work, timeout=600)

    model.otherwise = answer
    cluster.add("one", cpus=RUNS // 2)
    cluster.add("two", cpus=RUNS // 2)
    user_settings(cluster.settings(more=f"  max_total: {RUNS}\n  max_per_repo: {RUNS}"))
    ids = [runs.start("--on", "cluster", goal=f"Task {number}") for number in range(RUNS)]
    eventually(lambda: len(made) == RUNS or any(runs.get(id).error for id in ids), 600)
    assert [runs.get(id).error for id in ids] == [None] * RUNS
    before = {id: runs.get(id).node for id in ids}
    assert sorted(before.values()) == ["one"] * 6 + ["two"] * 6

    cluster.kill("one")
    (cluster.home("two") / "go").touch()
    eventually(lambda: all(runs.get(id).ended_at for id in ids), 600)

    for run in map(runs.get, ids):
        assert (run.status, run.node) == ("completed", "two"), run.error
        assert run.result["commits"] == ["first", "second"]
        assert repo.git("rev-parse", f"{run.branch}^") == made[run.title]
        assert len(runs.types(run.id, "run.recovery")) == (before[run.id] == "one")
