import pytest

from neo_tui.config.paths import Project
from neo_tui.config.settings import Permissions
from neo_tui.safety.actions import Access, CommandAction, Grant
from neo_tui.safety.gate import Gate


@pytest.fixture
def shop(repo):
    """A workspace with secrets in it, and links that lead to them and out of it."""
    repo.write({".env": "A=1", "src/a.py": "", "src/b.py": "", "certs/tls.key": "", "f": "x"})
    (repo.path.parent / "elsewhere.txt").write_text("")
    (repo.path / "docs").mkdir()
    (repo.path / "docs/notes.txt").symlink_to("../.env")
    (repo.path / "docs/out").symlink_to(repo.path.parent)
    return repo.path


@pytest.fixture
def judge(shop):
    """The verdict on a command, which is never run."""

    def judge(command, access=Access.WRITE, yolo=False, **permissions):
        gate = Gate(Project.at(shop), Permissions(**permissions))
        return gate.judge("bash", CommandAction(command), Grant(access, yolo))

    return judge
