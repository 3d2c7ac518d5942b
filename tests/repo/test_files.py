import os

import pytest

from harness.repos import Repo
from neo_tui.repo.files import list_files, walk_files


def test_files_that_exist_and_are_not_ignored_are_listed(repo):
    repo.commit("Add", {"kept.log": "", "gone.py": "", "src/a b.py": ""})
    repo.write({".gitignore": "*.log\n", "noise.log": "", "new\tcafé\n.py": "", "160000": ""})
    (repo.path / "gone.py").unlink()
    expected = [".gitignore", "160000", "README.md", "kept.log", "new\tcafé\n.py", "src/a b.py"]
    assert list_files(repo.path) == expected


def test_submodules_and_nested_repositories_are_entered(repo):
    Repo.create(repo.path / "lib").commit("Start", {"lib.py": ""})
    repo.git("submodule", "-q", "add", "./lib", "lib")
    Repo.create(repo.path / "nested").write({"n.py": "", ".gitignore": "*.o\n", "n.o": ""})
    expected = [".gitmodules", "README.md", "lib/lib.py", "nested/.gitignore", "nested/n.py"]
    assert list_files(repo.path) == expected


def test_files_outside_a_sparse_checkout_are_left_out(repo):
    repo.commit("Add", {"in/a": "", "out/b": ""})
    repo.git("sparse-checkout", "set", "in")
    assert list_files(repo.path) == ["README.md", "in/a"]


@pytest.mark.parametrize("damaged_git", [False, True])
def test_ignore_rules_hold_in_a_folder_without_git(tmp_path, damaged_git):
    files = {".gitignore": "build/\n", "build/x": "", ":(a": "", "src/.gitignore": "*.o\n!k.o\n"}
    Repo(tmp_path).write(files | {"src/a.o": "", "src/k.o": "", "top.o": ""})
    if damaged_git:
        (tmp_path / ".git").write_text("gitdir: nowhere\n")
    assert list_files(tmp_path) == [".gitignore", ":(a", "src/.gitignore", "src/k.o", "top.o"]


def test_a_walk_follows_no_links_and_lists_no_pipes(tmp_path):
    (tmp_path / "loop").symlink_to(tmp_path)
    os.mkfifo(tmp_path / "pipe")
    assert list_files(tmp_path) == ["loop"]


def test_a_walk_stops_at_its_limit_with_the_shallowest_files(tmp_path):
    Repo(tmp_path).write({"z": "", **{f"a/{n}": "" for n in range(20)}})
    found = walk_files(tmp_path, limit=5)
    assert found[0] == "z"
    assert len(found) == 4  # The folder counts too.
