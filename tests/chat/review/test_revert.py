from contextlib import closing

import pytest

from neo_tui.chat.review.subjects import branch_subject, revert_hunk, turn_subject
from neo_tui.config.errors import NeoError
from neo_tui.config.paths import Project
from neo_tui.repo.checkpoints.checkpoints import Checkpoints
from neo_tui.repo.diff import parse_hunks

MIDDLE = b"".join(b"line %d\n" % number for number in range(20))


@pytest.fixture(params=["branch", "turn"])
def changed(request, repo):
    """Do something to a committed repository, and get the one file that it changed."""

    def change(do):
        with closing(Checkpoints(Project.at(repo.path), "test")) as checkpoints:
            mark = checkpoints.before()
            do()
            changes = [checkpoints.after(mark)]
            of_turn = turn_subject(checkpoints, changes, repo.path)
        (file,) = (of_turn if request.param == "turn" else branch_subject(repo.path)).files
        return file, parse_hunks(file.diff)

    return change


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (b"a\r\nb\r\n", b"a\r\nB\r\n"),
        (b"a\r\nb\r\n", b"a\nb\n"),
        (b"\xef\xbb\xbfa\n", b"A\n"),
        (b"caf\xe9\n\xff\nb\n", b"cafe\n\xff\nb\n"),
        (b"a\nb", b"a\nb\nc\n"),
        (b"a\nb\n", b"a\nB"),
        (b"a\rb\x0c\n", b"a\rc\x0c\n"),
        (b"", b"a\n"),
        (b"a\n", b""),
        (b"-- a\nnew mode 120000\n", b"++ a\nnew mode 120000\n"),
    ],
)
def test_a_revert_restores_every_byte(repo, changed, old, new):
    repo.commit("Old", {"a.txt": old})
    file, (hunk,) = changed(lambda: repo.write({"a.txt": new}))
    revert_hunk(repo.path, file, hunk)
    assert (repo.path / "a.txt").read_bytes() == old


def test_other_hunks_and_the_mode_stay(repo, changed):
    repo.commit("Old", {"a.sh": b"a\n" + MIDDLE + b"z\n"})
    (repo.path / "a.sh").chmod(0o755)
    file, (_, last) = changed(lambda: repo.write({"a.sh": b"A\nB\n" + MIDDLE + b"Z\n"}))
    revert_hunk(repo.path, file, last)
    assert (repo.path / "a.sh").read_bytes() == b"A\nB\n" + MIDDLE + b"z\n"
    assert (repo.path / "a.sh").stat().st_mode & 0o777 == 0o755


def test_line_ends_that_git_converts_are_kept(repo, changed):
    repo.git("config", "core.autocrlf", "true")
    repo.commit("Old", {"a.txt": b"a\r\nb\r\n"})
    file, (hunk,) = changed(lambda: repo.write({"a.txt": b"a\r\nB\r\n"}))
    revert_hunk(repo.path, file, hunk)
    assert (repo.path / "a.txt").read_bytes() == b"a\r\nb\r\n"


@pytest.mark.parametrize("since", ["a\nC\n", "0\na\nB\n", "a\nB\nmore\n", "", None])
def test_a_file_that_has_moved_on_is_left_alone(repo, changed, since):
    repo.commit("Old", {"a.txt": "a\nb"})
    file, (hunk,) = changed(lambda: repo.write({"a.txt": "a\nB\n"}))
    path = repo.path / "a.txt"
    path.unlink() if since is None else path.write_text(since)
    with pytest.raises(NeoError, match="has changed since"):
        revert_hunk(repo.path, file, hunk)
    assert (path.read_text() if path.exists() else None) == since


def test_a_new_file_goes(repo, changed):
    file, (hunk,) = changed(lambda: repo.write({"new.txt": "a\n"}))
    revert_hunk(repo.path, file, hunk)
    assert not (repo.path / "new.txt").exists()


def test_a_deleted_script_comes_back(repo, changed):
    repo.write({"run.sh": "true\n"})
    (repo.path / "run.sh").chmod(0o755)
    repo.commit("Old")
    file, (hunk,) = changed((repo.path / "run.sh").unlink)
    revert_hunk(repo.path, file, hunk)
    assert repo.git("status", "--porcelain") == ""


def test_a_link_is_refused(repo, changed):
    file, (hunk,) = changed(lambda: (repo.path / "link").symlink_to("README.md"))
    with pytest.raises(NeoError, match="is a link"):
        revert_hunk(repo.path, file, hunk)


def test_a_change_to_bytes_that_the_diff_cannot_show_is_left_alone(repo, changed):
    repo.commit("Old", {"a.txt": b"a\n"})
    file, (hunk,) = changed(lambda: repo.write({"a.txt": b"a\ncaf\xe9\n"}))
    repo.write({"a.txt": b"a\ncaf\xe8\n"})
    with pytest.raises(NeoError, match="has changed since"):
        revert_hunk(repo.path, file, hunk)
    repo.write({"a.txt": b"a\ncaf\xe9\n"})
    revert_hunk(repo.path, file, hunk)
    assert repo.read("a.txt") == "a\n"


def test_files_that_are_not_utf8_go_and_come_back(repo, changed):
    file, (hunk,) = changed(lambda: repo.write({"a.txt": b"caf\xe9\n"}))
    revert_hunk(repo.path, file, hunk)
    assert not (repo.path / "a.txt").exists()
    repo.commit("Old", {"a.txt": b"caf\xe9\n"})
    file, (hunk,) = changed((repo.path / "a.txt").unlink)
    revert_hunk(repo.path, file, hunk)
    assert (repo.path / "a.txt").read_bytes() == b"caf\xe9\n"
