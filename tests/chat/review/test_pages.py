import os
from contextlib import closing

import pytest

from neo_tui.chat.review.page import read_page
from neo_tui.chat.review.subjects import branch_subject, commit_subject, file_subject, turn_subject
from neo_tui.config.paths import Project
from neo_tui.repo.checkpoints.checkpoints import Checkpoints

LINES = "".join(f"line {number}\n" for number in range(1, 31))


def signed(page):
    return [line.sign + line.text for line in page.lines]


@pytest.mark.parametrize(
    ("path", "said"),
    [
        ("logo.png", "binary file of 2 bytes"),
        ("gone.txt", "was deleted"),
        ("moved.txt", "Renamed from old.txt, with no other change"),
        ("huge.txt", "past the limit of 16 MB"),
        ("absent.txt", "no such file"),
        ("empty.txt", "is empty"),
        ("README.md", "mode changed from 644 to 755"),
        ("dos.txt", "from CRLF to LF"),
        ("link", "a link"),
        ("pipe", "not a regular file"),
        (".git", "a folder"),
    ],
)
def test_a_file_with_little_to_show_says_what_it_is(repo, path, said):
    repo.commit(
        "Old", {"logo.png": b"\0a", "gone.txt": "a\n", "old.txt": LINES, "dos.txt": "d\r\n"}
    )
    repo.git("mv", "old.txt", "moved.txt")
    repo.git("rm", "-q", "gone.txt")
    repo.write({"logo.png": b"\0b", "empty.txt": "", "dos.txt": "d\n"})
    repo.write({"huge.txt": b"a\n" * (9 << 20)} if path == "huge.txt" else {})
    (repo.path / "README.md").chmod(0o755)
    (repo.path / "link").symlink_to("README.md")
    os.mkfifo(repo.path / "pipe")
    (notice,) = read_page(branch_subject(repo.path), path).notices
    assert said in notice


def test_an_empty_diff_says_so(repo):
    assert read_page(branch_subject(repo.path)).notices == ("Nothing has changed.",)


@pytest.mark.parametrize("saved", [LINES.encode(), LINES.replace("\n", "\r\n").encode("utf-8-sig")])
def test_the_hunks_are_shown_in_the_whole_file(repo, saved):
    repo.commit("Old", {"a.txt": saved})
    repo.write({"a.txt": saved.replace(b"line 2", b"LINE 2", 1).replace(b"line 20", b"")})
    page = read_page(branch_subject(repo.path))
    assert not page.notices
    assert [line.new for line in page.lines if line.sign != "-"] == [*range(1, 31)]
    assert [line.old for line in page.lines if line.sign == "-"] == [2, 20]


def test_a_file_that_no_longer_matches_its_diff_shows_the_hunks_alone(repo):
    repo.commit("Old", {"a.txt": LINES})
    repo.write({"a.txt": LINES.replace("line 20", "twenty")})
    subject = branch_subject(repo.path)
    repo.write({"a.txt": "other\n" * 40})
    page = read_page(subject)
    assert "no longer matches" in page.notices[0]
    assert "+twenty" in signed(page)
    assert " other" not in signed(page)


def test_a_commit_is_read_from_git_and_not_from_the_working_tree(repo):
    repo.git("checkout", "-qb", "run")
    commit = repo.commit("Work", {"README.md": "# Store\n", "é.txt": "new\n"})
    files = branch_subject(repo.path).files
    repo.git("checkout", "-q", "main")
    subject = commit_subject(repo.path, "run", files, commit)
    assert signed(read_page(subject)) == ["-# Shop", "+# Store"]
    assert subject.list_paths() == ["README.md", "é.txt"]
    assert "no such file" in read_page(subject, "absent").notices[0]
    assert not subject.is_working_tree


def test_a_turn_is_one_diff_of_its_own_files_and_mentions_later_edits(repo):
    with closing(Checkpoints(Project.at(repo.path), "test")) as checkpoints:
        changes = []
        for files in ({"README.md": "one\n", "b.bin": b"\0"}, {"README.md": "two\n"}):
            mark = checkpoints.before()
            repo.write(files)
            changes.append(checkpoints.after(mark))
        repo.write({"mine.txt": "not the turn's\n"})
        subject = turn_subject(checkpoints, changes, repo.path)
        assert [(f.status, f.path) for f in subject.files] == [("M", "README.md"), ("A", "b.bin")]
        assert signed(read_page(subject)) == ["-# Shop", "+two"]
        assert subject.title == "The turn's edits"
        repo.write({"README.md": "three\n"})
        assert "later" in turn_subject(checkpoints, changes, repo.path).title


def test_a_file_is_named_from_the_root_however_it_was_asked_for(repo):
    page = read_page(file_subject(repo.path, repo.path / "src/../README.md"))
    assert (page.path, signed(page)) == ("README.md", [" # Shop"])
