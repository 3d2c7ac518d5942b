import sys
from contextlib import closing

import pytest

from neo_tui.config.paths import Place
from neo_tui.session.notebook import person_at
from neo_tui.store.database import connect


@pytest.fixture
def person(repo):
    """Writes notes in `repo`, as the user."""
    with closing(connect()) as db:
        yield person_at(db, Place.at(repo.path))


@pytest.fixture(autouse=True)
def by_words_alone(request, monkeypatch):
    """Only a slow test may load the embeddings, even where they are installed."""
    if not request.node.get_closest_marker("slow"):
        monkeypatch.setitem(sys.modules, "fastembed", None)
