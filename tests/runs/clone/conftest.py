from dataclasses import dataclass
from itertools import count

import pytest

from harness.repos import Repo
from neo_tui.runs.clone.clone import Clone
from neo_tui.runs.clone.create import create_clone
from neo_tui.runs.clone.start import resolve_start
from neo_tui.runs.clone.sync import fetch_run_commits


@dataclass(frozen=True)
class Run(Repo):
    """A clone, in which a test plays the agent."""

    clone: Clone
    notes: list

    @property
    def start(self):
        return self.clone.start

    def deliver(self, message, files=None):
        self.commit(message, files)
        return fetch_run_commits(self.clone)


@pytest.fixture
def dispatch(repo, tmp_path):
    numbers = count(1)

    def dispatch(branch="neo/fix", copy=(), source=repo, **options):
        start = resolve_start(source.path, f"r{next(numbers)}", branch, **options)
        folder = tmp_path / "clones" / start.run_id
        return Run(folder, Clone(start, folder), create_clone(start, folder, copy))

    return dispatch


@pytest.fixture
def state(repo):
    """Every byte of the user's files, index, HEAD, stash and settings."""

    def state():
        own = ("index", "HEAD", "config", "refs/stash", "logs/refs/stash", "refs/heads/main")
        paths = [path for path in repo.path.rglob("*") if ".git" not in path.parts]
        paths += [repo.path / ".git" / name for name in own]
        return {path: path.read_bytes() for path in paths if path.is_file()}

    return state


@pytest.fixture
def shouting(repo):
    """A filter: `*.up` files are stored in lower case, and are in capitals on disk."""
    repo.git("config", "filter.shout.clean", "tr A-Z a-z")
    repo.git("config", "filter.shout.smudge", "tr a-z A-Z")
    repo.git("config", "filter.shout.required", "true")
    repo.commit("Shout", {".gitattributes": "*.up filter=shout\n", "a.up": "HELLO\n"})


@pytest.fixture
def library(repo, tmp_path):
    """A submodule at `lib`, with one of its own. Where they came from is gone."""
    inner, outer = Repo.create(tmp_path / "up/inner"), Repo.create(tmp_path / "up/outer")
    local = ("-c", "protocol.file.allow=always", "submodule", "-q")
    inner.commit("Inner", {"inner.py": "inner\n"})
    outer.git(*local, "add", str(inner.path), "deep")
    outer.commit("Outer", {"outer.py": "outer\n"})
    repo.git(*local, "add", str(outer.path), "lib")
    repo.git(*local, "update", "--init", "--recursive")
    repo.commit("Add the library")
    (tmp_path / "up").rename(tmp_path / "gone")
