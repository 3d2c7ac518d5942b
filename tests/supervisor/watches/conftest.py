from contextlib import closing

import pytest

from harness.runs import Runs
from neo_tui.config.paths import Project
from neo_tui.journal.decisions import list_decisions
from neo_tui.supervisor.watches.control import add_watch
from neo_tui.supervisor.watches.polling import poll_watch
from neo_tui.supervisor.watches.store import find_watch


class Watching:
    """One watch, looked at when the test says."""

    def __init__(self, runs, project):
        self.runs, self.db, self.project = runs, runs.db, project

    def add(self, subject, mode="notify", **terms):
        self.id = add_watch(self.db, self.project, subject, mode, **terms).watch.id

    @property
    def watch(self):
        return find_watch(self.db, self.id)

    @property
    def inbox(self):
        return list_decisions(self.db, pending=True)

    def look(self):
        news = poll_watch(self.db, self.id)
        assert self.watch.error is None
        return "\n".join(news)

    def work(self):
        """Start a round, and wait until its run is at rest."""
        self.look()
        return self.runs.wait(self.watch.round.run_id)


@pytest.fixture
def watching(neo, model, repo):
    with closing(Runs(neo)) as runs:
        yield Watching(runs, Project.at(repo.path))


@pytest.fixture
def pull(hosted):
    """The person's own. `ada` has write access, and nobody else has."""
    hosted.permissions["ada"] = "write"
    hosted.commit("greet", "Greet", {"greet.py": "print('helo')\n"})
    return hosted.open_pull("greet", "Add a greeting")
