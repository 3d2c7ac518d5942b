import os

import pytest
from hypothesis import settings

from harness.repos import Repo

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def home(tmp_path_factory, monkeypatch):
    """Keep every test away from the real home, its settings and its keys."""
    home = tmp_path_factory.mktemp("home")
    for name in list(os.environ):
        if name.startswith(("ANTHROPIC_", "NEO_", "GIT_", "XDG_")) or name in (
            "NO_COLOR",
            "COLORFGBG",
            "VISUAL",
        ):
            monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("NEO_HOME", str(home / "neo"))
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    (home / ".gitconfig").write_text("[user]\nname = Test\nemail = test@example.invalid\n")
    monkeypatch.chdir(home)
    return home


@pytest.fixture
def repo(tmp_path):
    """A real repository on `main`, with one commit."""
    repo = Repo.create(tmp_path / "shop")
    repo.commit("Start", {"README.md": "# Shop\n"})
    return repo
