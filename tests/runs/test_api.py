import pytest

from harness.runs import bash, finish, stalled
from neo_tui import api


def test_a_program_dispatches_follows_waits_and_searches(runs, repo, model):
    model.script(stalled(bash("echo quince > fruit")), finish("Picked"))
    run = api.dispatch(api.Order("developer", "Pick fruit", meta={"ticket": 7}), repo.path)
    with pytest.raises(TimeoutError):
        api.wait(run.id, timeout=0)
    model.release.set()
    types = [event.type for event in api.follow(run.id) if event.type != "cost"]
    assert types == ["run.queued", "run.running", "tool", "tool", "run.completed"]
    done = api.wait(run.id)
    assert (done.result["files"], done.meta) == (["fruit"], {"ticket": 7})
    assert api.runs(repo.path) == [done]
    assert api.search("quince")[0].session_id == done.session_id


def test_a_wrong_order_is_refused_as_it_is_made():
    with pytest.raises(api.NeoError, match="list of texts"):
        api.Order("developer", "x", checks="pytest")
