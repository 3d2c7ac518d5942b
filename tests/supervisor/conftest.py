from contextlib import closing

import pytest

from harness.runs import Runs
from harness.supervisor import LocalSupervisor, SupervisorModel
from neo_tui.config.paths import Project
from neo_tui.supervisor import context


@pytest.fixture
def supervisor_model(model):
    return SupervisorModel(model)


@pytest.fixture
def daemons(neo, supervisor_model):
    """The real command. A daemon or a worker that the test leaves behind is ended with it."""
    with closing(Runs(neo)) as runs:
        yield runs


@pytest.fixture
async def idle_supervisor(repo, daemons, monkeypatch):
    """A supervisor in this process, with no service started."""
    monkeypatch.setattr(context, "POLL_SECONDS", 0.02)
    supervisor = LocalSupervisor(Project.at(repo.path))
    yield supervisor
    await supervisor.close()


@pytest.fixture
async def supervisor(idle_supervisor):
    idle_supervisor.open()
    yield idle_supervisor
    assert idle_supervisor.activity("fault") == []
