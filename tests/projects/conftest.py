"""Fixtures for `make test-projects`, and the table that it prints."""

import os
import shutil
from collections import Counter, defaultdict
from contextlib import closing

import pytest

from harness.projects.cells import format_table
from harness.projects.ecosystems import ECOSYSTEMS
from harness.projects.person import Person
from harness.projects.registry import Registry
from harness.runs import Runs
from neo_tui.safety.sandbox.probe import probe

COUNTS = defaultdict(Counter)
BLOCKED_BUBBLEWRAP = "#!/bin/sh\necho 'bwrap: setting up uid map: Permission denied' >&2\nexit 1\n"


def pytest_terminal_summary(terminalreporter):
    terminalreporter.write_line(f"\n{format_table(COUNTS)}\n")


@pytest.fixture(scope="session")
def registry():
    if os.getuid() == 0:
        pytest.exit("Run these tests as a user who is not root: permissions do not bind root.")
    with Registry() as registry:
        yield registry


@pytest.fixture(scope="session", params=ECOSYSTEMS, ids=lambda ecosystem: ecosystem.name)
def person(request, registry, tmp_path_factory):
    if missing := request.param.missing:
        pytest.skip(f"{request.param.name} needs {', '.join(missing)}")
    person = Person(tmp_path_factory.mktemp(request.param.name) / "home", request.param, registry)
    person.set_up()
    return person


@pytest.fixture(autouse=True)
def home(person, monkeypatch):
    """The person's home, in place of an empty one. Only their variables are set."""
    variables = person.variables
    for name in list(os.environ):
        monkeypatch.delenv(name)
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    person.reset()
    monkeypatch.chdir(person.home)
    person.registry.requested.clear()
    return person.home


@pytest.fixture
def repo(person):
    return person.checkout


@pytest.fixture
def runs(neo):
    with closing(Runs(neo)) as runs:
        yield runs


@pytest.fixture(params=["bubblewrap", "landlock"])
def backend(request, home, tmp_path, monkeypatch):
    """The sandbox that neo chooses. It takes Landlock if bubblewrap is blocked, as on Ubuntu."""
    if request.param == "landlock" and shutil.which("bwrap"):
        (tmp_path / "bwrap").write_text(BLOCKED_BUBBLEWRAP)
        (tmp_path / "bwrap").chmod(0o755)
        monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    if probe().name != request.param:
        pytest.skip(f"needs {request.param}")
    return request.param


@pytest.fixture
def counts(person, backend):
    """This project's and back end's row of the table."""
    return COUNTS[person.ecosystem.name, backend]
