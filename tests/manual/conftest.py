import os
from contextlib import closing
from pathlib import Path

import pytest

from harness.agents import ScriptedAgents, commit, plan, review
from harness.providers import Providers
from harness.reader import Reader
from harness.runs import Runs
from harness.terminal import NEO


@pytest.fixture(autouse=True)
def providers(home, monkeypatch):
    """Also the proxy, so an example that names a real service fails instead of reaching it."""
    with Providers() as server:
        for name in ("http_proxy", "https_proxy", "no_proxy"):
            for spelling in (name, name.upper()):
                monkeypatch.setenv(spelling, "127.0.0.1" if name == "no_proxy" else server.url)
        yield server
    assert server.problems == []


@pytest.fixture
def shop(repo, monkeypatch):
    """A project in which `pytest` passes only once the scripted developer has been at work."""
    test = "import os\n\ndef test_limit():\n    assert os.path.exists('limit.txt')\n"
    repo.commit("Test", {"test_shop.py": test, ".gitignore": "__pycache__\n"})
    monkeypatch.setenv("PATH", str(Path(NEO).parent), prepend=os.pathsep)
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    return repo


@pytest.fixture
def scripted_agents(model):
    model.otherwise = ScriptedAgents(
        architect=lambda _: plan(),
        developer=lambda _: commit("limit"),
        reviewer=lambda _: review(),
        fixer=lambda _: commit("mended"),
    )
    return model.otherwise


@pytest.fixture
def runs(neo, model):
    """A daemon or a worker that the test leaves behind is ended with it."""
    with closing(Runs(neo)) as runs:
        yield runs


@pytest.fixture
def reader(shop, runs):
    return Reader(shop.path, runs)
