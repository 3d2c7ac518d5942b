from neo_tui.config.paths import Project
from neo_tui.repo.git import current_branch


def test_the_branch_is_read_without_git(repo, monkeypatch):
    repo.git("switch", "-qc", "feat/café")
    monkeypatch.setenv("PATH", "")
    assert current_branch(Project.at(repo.path)) == "feat/café"


def test_a_detached_head_is_a_short_hash(repo):
    repo.git("switch", "-q", "--detach")
    assert current_branch(Project.at(repo.path)) == repo.git("rev-parse", "HEAD")[:7]


def test_a_linked_worktree_has_its_own_branch(repo, tmp_path):
    repo.git("worktree", "add", "-q", "-b", "side", str(tmp_path / "side"))
    assert current_branch(Project.at(tmp_path / "side")) == "side"


def test_a_folder_without_git_has_no_branch(tmp_path):
    assert current_branch(Project.at(tmp_path)) == ""
