import subprocess
import sys

import pytest

from neo_tui.config.errors import NeoError
from neo_tui.config.paths import Project, config_dir
from neo_tui.safety.trust import read_saved_rules, revoke_rule, save_rules


def test_rules_are_kept_once_and_privately_until_revoked(repo):
    place = Project.at(repo.path)
    save_rules(place, ["pytest", "make test"])
    save_rules(place, ["pytest", "mypy"])
    revoke_rule(place, "make test")
    assert read_saved_rules(place) == ("pytest", "mypy")
    [file] = config_dir().glob("rules/*.txt")
    assert file.stat().st_mode & 0o777 == 0o600


def test_worktrees_share_rules_and_a_namesake_does_not(repo, tmp_path):
    repo.git("worktree", "add", "-q", str(tmp_path / "linked"))
    (tmp_path / "other/shop").mkdir(parents=True)
    save_rules(Project.at(repo.path), ["pytest"])
    assert read_saved_rules(Project.at(tmp_path / "linked")) == ("pytest",)
    assert read_saved_rules(Project.at(tmp_path / "other/shop")) == ()


def test_a_file_saved_with_a_bom_and_crlf_reads_the_same(repo):
    place = Project.at(repo.path)
    save_rules(place, ["pytest"])
    [file] = config_dir().glob("rules/*.txt")
    file.write_bytes("\ufeffpytest\r\n\r\nmake café\r\n".encode())
    assert read_saved_rules(place) == ("pytest", "make café")


def test_processes_that_save_at_once_lose_nothing(repo):
    program = """
import pathlib, sys
from neo_tui.config.paths import Project
from neo_tui.safety.trust import save_rules
sys.stdin.read()
for number in range(40):
    save_rules(Project.at(pathlib.Path()), [f"make {sys.argv[1]}{number}"])
"""
    savers = [
        subprocess.Popen(
            [sys.executable, "-c", program, name], cwd=repo.path, stdin=subprocess.PIPE
        )
        for name in "abc"
    ]
    for saver in savers:
        saver.stdin.close()
    assert [saver.wait() for saver in savers] == [0, 0, 0]
    assert len(read_saved_rules(Project.at(repo.path))) == 120


def test_a_failed_save_names_the_file(repo):
    config_dir().write_text("not a folder")
    with pytest.raises(NeoError, match="Cannot write ~/neo/rules/shop-"):
        save_rules(Project.at(repo.path), ["pytest"])
