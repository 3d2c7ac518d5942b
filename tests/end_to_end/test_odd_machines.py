"""A keyboard with an input method, and a disk with no room."""

import shutil
import subprocess

import pytest

from harness.terminal import NEO, Terminal


def test_what_an_input_method_commits_arrives_whole(repo, model):
    words = "日本語\u3000入力、한글 می\u200cخواهم 👩\u200d💻 e\u0301 oui\xa0! \U0001fae9"
    model.script("Arrived")
    with Terminal(cwd=repo.path) as terminal:
        terminal.wait_for("F1 help")
        terminal.send(f"{words}漢\x7f\r")
        terminal.wait_for("Arrived")
    assert model.sent == [words]


def test_a_full_disk_is_named_at_the_start(repo, home):
    (disk := home / "neo").mkdir()
    small = ["bwrap", "--dev-bind", "/", "/", "--size", "2000000", "--tmpfs", disk]
    if not shutil.which("bwrap") or subprocess.run([*small, "true"]).returncode:
        pytest.skip("needs bubblewrap, to make a small disk")
    script = '"$0" sessions; cat /dev/zero > "$NEO_HOME/filler"; "$0" sessions'
    ran = subprocess.run([*small, "sh", "-c", script, NEO], cwd=repo.path, capture_output=True)
    assert ran.returncode == 1 and b"neo.db: the disk is full" in ran.stderr
