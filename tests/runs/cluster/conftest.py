import os
from importlib.util import find_spec

import pytest

from harness.cluster import ENVIRONMENT, Cluster
from neo_tui.safety.actions import Confinement
from neo_tui.safety.sandbox.probe import probe


@pytest.fixture(scope="module")
def head():
    if not (find_spec("ray") and probe().confinement is Confinement.FULL):
        (pytest.fail if os.getenv("CI") == "true" else pytest.skip)("It takes Ray and bubblewrap.")
    with Cluster() as cluster:
        yield cluster


@pytest.fixture
def cluster(head, user_settings, monkeypatch):
    """With no nodes yet. Those that a test adds end with it."""
    for name, value in ENVIRONMENT.items():
        monkeypatch.setenv(name, value)
    user_settings(head.settings())
    yield head
    head.clear()
