import sys
from contextlib import closing

import pytest

from neo_tui.config.paths import Project
from neo_tui.memory.writer import user_note_writer
from neo_tui.store.database import connect


@pytest.fixture
def person(repo):
    """Writes notes in `repo`, as the user."""
    with closing(connect()) as db:
        yield user_note_writer(db, Project.at(repo.path))


@pytest.fixture(autouse=True)
def by_words_alone(request, monkeypatch):
    """Only a slow test may load the embeddings, even where they are installed."""
    if not request.node.get_closest_marker("slow"):
        monkeypatch.setitem(sys.modules, "fastembed", None)
