from contextlib import closing

import pytest

from harness.runs import Runs


@pytest.fixture
def runs(neo, model):
    """A worker that the test leaves behind is ended with it."""
    with closing(Runs(neo)) as runs:
        yield runs
