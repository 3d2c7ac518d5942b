import os
import random
import re
import signal
import subprocess
import sys
import time
from contextlib import suppress

import pytest

from harness.repos import Repo
from harness.runs import bash, eventually, finish, stalled
from harness.script import Say
from neo_tui.config.paths import Project
from neo_tui.journal import entries as journal
from neo_tui.runs import control
from neo_tui.runs.dispatch import dispatch
from neo_tui.runs.order import Order
from neo_tui.runs.slots import acquire_slot
from neo_tui.runs.store import list_runs

DISPATCHER = """
import sys
from neo_tui import api
for number in sys.argv[2:]:
    api.dispatch(api.Order("developer", f"Task {number}", budget_usd=1000), sys.argv[1])
"""


def test_a_dead_workers_slot_goes_to_the_most_urgent_run(runs, model, user_settings):
    user_settings("runs: {max_total: 1}")
    model.script(stalled(Say("…")), finish(), finish(), finish())
    first = runs.start()
    assert model.stalled.wait(60)
    low, medium, critical = (runs.start("--priority", p) for p in ("low", "medium", "critical"))
    assert [run.id for run in list_runs(runs.db, statuses=["queued"])] == [critical, medium, low]
    os.kill(runs.get(first).pid, signal.SIGKILL)
    runs.wait(low)
    admitted = [entry.run_id for entry in journal.read(runs.db, "run.running")]
    assert admitted == [first, critical, medium, low]


def test_a_repository_at_its_limit_leaves_the_free_slots_to_others(
    runs, model, user_settings, tmp_path
):
    user_settings("runs: {max_per_repo: 1}")
    other = Repo.create(tmp_path / "other")
    other.commit("Start")
    model.script(stalled(Say("…")), finish())
    first = runs.start()
    assert model.stalled.wait(60)
    second = runs.start()
    assert not acquire_slot(runs.db, second) and runs.get(second).status == "queued"
    elsewhere, _ = dispatch(runs.db, Project.at(other.path), Order("developer", "Go"))
    assert runs.wait(elsewhere.id).status == "completed"
    admitted = [entry.run_id for entry in journal.read(runs.db, "run.running")]
    assert admitted == [first, elsewhere.id]
    for id in (second, first):
        control.cancel(runs.db, id)


def agent(request):
    """It goes on until it has seen two commits of its own, and says which they were."""
    made = re.findall(r"made ([0-9a-f]{40})", str(request["messages"]))
    commit = (
        "date +%s%N >> log && git add log && git commit -qm Step && echo made $(git rev-parse @)"
    )
    return bash(commit) if len(made) < 2 else finish(" ".join(made))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("count", "processes", "kills"),
    [(6, 3, 5), pytest.param(50, 10, 40, marks=[pytest.mark.slow, pytest.mark.timeout(900)])],
)
def test_under_random_kills_the_limits_hold_and_no_commit_is_lost(
    runs, repo, model, user_settings, tmp_path, count, processes, kills
):
    user_settings("runs: {max_total: 3, max_per_repo: 2}\nbudget: {daily_usd: 1000}")
    model.otherwise, chance = agent, random.Random(5)
    repos = [repo, Repo.create(tmp_path / "other")]
    repos[1].commit("Start")
    dispatchers = [
        subprocess.Popen(
            [sys.executable, "-c", DISPATCHER, repos[n % 2].path]
            + [str(number) for number in range(n, count, processes)]
        )
        for n in range(processes)
    ]
    eventually(lambda: model.requests)
    killed = 0
    while (found := list_runs(runs.db)) and (
        len(found) < count or any(run.status != "completed" for run in found)
    ):
        assert not [run for run in found if run.status in ("failed", "waiting")]
        for run in found:
            if run.status == "interrupted":
                control.resume(runs.db, run.id)
        victims = [
            run for run in found if run.pid and (run.running_since or chance.random() < 0.05)
        ]
        if victims and killed < kills:
            with suppress(ProcessLookupError):
                os.kill(chance.choice(victims).pid, signal.SIGKILL)
                killed += 1
        time.sleep(chance.uniform(0, 0.1 * count**0.5 + 0.5))

    assert [each.wait() for each in dispatchers] == [0] * processes
    assert journal.read(runs.db, "run.interrupted")
    holders, by_id = set(), {run.id: run for run in found}
    for entry in journal.read(runs.db, "run"):
        if entry.type == "run.running":
            holders.add(entry.run_id)
            here = [id for id in holders if by_id[id].cwd == by_id[entry.run_id].cwd]
            assert len(holders) <= 3 and len(here) <= 2
        elif entry.type in ("run.interrupted", "run.completed", "run.queued"):
            holders.discard(entry.run_id)
    for run in found:
        (source,) = (each for each in repos if str(each.path) == run.cwd)
        at_home = source.git("rev-list", run.branch).split()
        in_clone = Repo(runs.clone(run.id)).git("log", "--walk-reflogs", "--format=%H").split()
        assert {*run.result["summary"].split(), *in_clone} <= set(at_home)
