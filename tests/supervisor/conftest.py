from contextlib import closing

import pytest

from harness.runs import Runs
from harness.supervising import Office, Voices
from neo_tui.config.paths import Project
from neo_tui.supervisor import context


@pytest.fixture
def voices(model):
    return Voices(model)


@pytest.fixture
def daemons(neo, voices):
    """The real command. A daemon or a worker that the test leaves behind is ended with it."""
    with closing(Runs(neo)) as runs:
        yield runs


@pytest.fixture
async def shut_office(repo, daemons, monkeypatch):
    """A supervisor in this process, with no duty started."""
    monkeypatch.setattr(context, "POLL_SECONDS", 0.02)
    office = Office(Project.at(repo.path))
    yield office
    await office.close()


@pytest.fixture
async def office(shut_office):
    shut_office.open()
    yield shut_office
    assert shut_office.did("fault") == []
