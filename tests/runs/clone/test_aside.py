"""Checks see what a merge would bring, and no file of the agent's is lost on the way."""

import os
import shutil
import subprocess

import pytest

from harness.repos import Repo
from neo_tui.agent.messages import ToolCall
from neo_tui.config.errors import NeoError
from neo_tui.runs.clone import hidden_files
from neo_tui.runs.clone.builds import record_builds, written_by
from neo_tui.runs.clone.clone import commit_leftovers
from neo_tui.runs.clone.removal import describe_unsaved_work, remove_clone
from neo_tui.runs.clone.sync import fetch_run_commits
from neo_tui.runs.clone.trees import LARGE_FILE_BYTES


@pytest.fixture(autouse=True)
def ignoring(repo):
    repo.commit("Ignore", {".gitignore": "out/\n*.local\n", "a.py": "a\n", "b.py": "b\n"})


def by(maker, run, files):
    hidden_files.begin_tracking(run.clone, maker)
    run.write(files)
    hidden_files.end_tracking(run.clone)


def save_and_set_aside(run):
    commit_leftovers(run.clone, "Work")
    return hidden_files.hide_uncommitted(run.clone, fetch_run_commits(run.clone).tip)


def contents(run):
    paths = [p for p in run.path.rglob("*") if p.is_file() and ".git" not in p.parts]
    return {str(path.relative_to(run.path)): path.read_text() for path in paths}


def write_large(path):
    with path.open("wb") as file:
        file.truncate(LARGE_FILE_BYTES + 1)


def test_checks_see_only_the_commits_and_then_everything_is_back(repo, dispatch):
    repo.commit("Keys", {"test.pem": "old\n", "old.key": "old\n"})
    run = dispatch()
    committed = contents(run) | {"new.py": "new\n"}
    run.write({"new.py": "new\n", "src/out/util.py": "u", "mine.txt": "m", "test.pem": "new\n"})
    run.write({".git/info/exclude": "mine.txt\n", ".env": "A=1"})
    (run.path / "old.key").unlink()
    Repo.create(run.path / "nested").commit("Inside", {"inner.py": "i"})
    whole = contents(run)

    save_and_set_aside(run)
    assert contents(run) == committed
    hidden_files.restore_hidden(run.clone)
    assert contents(run) == whole
    assert describe_unsaved_work(run.clone) == [
        "uncommitted work (.env, old.key, test.pem)",
        "files that git ignores (mine.txt, src/out/util.py)",
        "nested repositories (nested/)",
    ]


def test_checks_see_the_runs_branch_when_the_agent_has_left_it(dispatch):
    run = dispatch()
    run.deliver("Break", {"a.py": "broken\n"})
    run.git("switch", "-q", "--detach", "HEAD~")
    save_and_set_aside(run)
    assert run.read("a.py") == "broken\n"
    hidden_files.restore_hidden(run.clone)
    assert run.read("a.py") == "a\n"


@pytest.mark.slow
def test_checks_do_not_see_work_in_a_submodule(library, dispatch):
    run = dispatch()
    Repo(run.path / "lib").commit("Inside", {"outer.py": "committed\n", "more.py": ""})
    run.commit("Point at it")
    run.write({"lib/deep/inner.py": "edited\n"})
    whole = contents(run)
    save_and_set_aside(run)
    assert (run.read("lib/outer.py"), run.read("lib/deep/inner.py")) == ("outer\n", "inner\n")
    assert not (run.path / "lib/more.py").exists()
    hidden_files.restore_hidden(run.clone)
    assert contents(run) == whole


def test_edits_that_git_was_told_to_overlook_are_committed(dispatch):
    run = dispatch()
    run.git("update-index", "--assume-unchanged", "a.py")
    run.git("update-index", "--skip-worktree", "b.py", "README.md")
    run.write({"a.py": "one\n", "b.py": "two\n"})
    (run.path / "README.md").unlink()
    commit_leftovers(run.clone, "Work")
    assert run.git("show", "--format=", "--name-status").split() == ["M", "a.py", "M", "b.py"]


def test_what_tools_the_setup_and_the_checks_make_is_not_work(repo, dispatch):
    repo.write({"given.local": "given"})
    run = dispatch(copy=["given.local"])
    by("setup", run, {"out/dep.py": "dep", "setup.log": ""})
    tools = ("env/pyvenv.cfg", "env/lib/x.py", "out/t/CACHEDIR.TAG", "src/__pycache__/a.pyc")
    run.write(dict.fromkeys((*tools, "x.egg-info/PKG-INFO", "out/report.xml"), "agent"))
    assert save_and_set_aside(run) == (["out/report.xml"], False)
    hidden_files.begin_tracking(run.clone, "checks")
    run.write({"out/report.xml": "agent", "junit.xml": ""})
    hidden_files.restore_hidden(run.clone)

    commit_leftovers(run.clone, "Rest")
    assert run.git("rev-parse", "HEAD") == run.start.base
    remove_clone(run.clone)
    assert list(run.path.parent.iterdir()) == []


@pytest.mark.parametrize(
    ("command", "is_work"),
    [
        ("make >> log 2>&1 && sed -n 1p 'dist/a b.js' && node -e 'x => dist'", False),
        ('echo 1 >>"dist/a b.js"', True),
        ("sed -i s/1/2/ 'dist/a b.js'", True),
        ("""python -c "open('dist/a b.js', 'w')" """, True),
    ],
)
def test_build_output_is_work_only_if_a_command_wrote_it_by_name(dispatch, command, is_work):
    run = dispatch()
    run.write({".git/info/exclude": "dist/\n", "dist/a b.js": "1", "build/new.py": ""})
    written = written_by([ToolCall("", "bash", {"command": command})], run.path)
    assert record_builds(run.clone, written) == (set() if is_work else {"dist/"})
    assert ("dist/a b.js" in run.clone.agent_files()) == is_work
    assert "build/new.py" in run.clone.agent_files()


def test_a_check_does_not_pass_on_what_it_wrote_in_an_earlier_round(dispatch):
    run = dispatch()
    by("checks", run, {"golden.txt": "first"})
    os.utime(run.path / "a.py", (1, 1))
    assert save_and_set_aside(run).names == ["golden.txt"]


def test_a_check_that_writes_another_version_leaves_the_agents_file_as_work(dispatch):
    run = dispatch()
    run.write({"data.local": "rows"})
    save_and_set_aside(run)
    hidden_files.begin_tracking(run.clone, "checks")
    run.write({"data.local": ""})
    hidden_files.restore_hidden(run.clone)
    assert run.read("data.local") == "rows"
    assert describe_unsaved_work(run.clone) == ["files that git ignores (data.local)"]


def test_an_edit_to_a_given_file_is_work_unless_the_setup_makes_the_same(repo, dispatch):
    repo.write({"given.local": "given"})
    run = dispatch(copy=["given.local"])
    by("setup", run, {"out/built": "1", "out/patched": "1"})
    run.write({"given.local": "edited", "out/built": "22", "out/patched": "by hand"})
    assert save_and_set_aside(run).needs_setup
    assert run.read("given.local") == "given"
    by("setup", run, {"out/built": "22", "out/patched": "22"})
    hidden_files.restore_hidden(run.clone)
    assert describe_unsaved_work(run.clone) == ["files that git ignores (given.local, out/patched)"]


def test_files_that_a_crash_left_aside_stop_a_removal(dispatch):
    run = dispatch()
    run.write({"out/util.py": "only copy"})
    save_and_set_aside(run)
    hidden_files.begin_tracking(run.clone, "checks")
    with pytest.raises(NeoError, match=r"out/util\.py"):
        remove_clone(run.clone)
    assert run.read("out/util.py") == "only copy"


def test_a_file_is_not_put_back_through_a_link(dispatch, tmp_path):
    run = dispatch()
    run.write({"out/util.py": "mine"})
    save_and_set_aside(run)
    (tmp_path / "elsewhere").mkdir()
    shutil.rmtree(run.path / "out")
    (run.path / "out").symlink_to(tmp_path / "elsewhere")
    hidden_files.restore_hidden(run.clone)
    assert (run.read("out/util.py"), list((tmp_path / "elsewhere").iterdir())) == ("mine", [])


@pytest.mark.slow
def test_a_large_file_is_committed_only_on_purpose(dispatch, capfd):
    run = dispatch()
    write_large(run.path / "a dump.bin")
    with pytest.raises(subprocess.CalledProcessError):
        run.commit("Everything", {"new.py": ""})
    assert "very large:\na dump.bin\n" in capfd.readouterr().err
    notes = commit_leftovers(run.clone, "Rest")
    assert notes == ["Not committed, as they are over 50 MB: a dump.bin."]
    assert run.git("show", "--format=", "--name-only") == "new.py"
    assert "uncommitted work (a dump.bin)" in describe_unsaved_work(run.clone)

    run.git("add", "-A")
    run.git("commit", "-qm", "On purpose", "--no-verify")
    assert "although they are over 50 MB: a dump.bin" in fetch_run_commits(run.clone).notes[0]


def test_a_large_file_of_the_users_is_not_taken_along(repo, dispatch):
    write_large(repo.path / "dump.bin")
    run = dispatch(with_changes=True)
    assert run.start.notes == ("Not taken along, as they are over 50 MB: dump.bin.",)
    assert not (run.path / "dump.bin").exists()


def test_bundlers_settings_are_named_if_the_agent_wrote_them_and_its_gems_never(dispatch):
    run = dispatch()
    by("setup", run, {"api/.bundle/config": "", "api/.bundle/gems/rake.rb": ""})
    run.write({".bundle/config": "", ".bundle/gems/rack.rb": ""})
    assert describe_unsaved_work(run.clone) == ["files that git ignores (.bundle/config)"]


def test_of_what_a_command_step_writes_only_ignored_files_may_be_lost(dispatch):
    run = dispatch()
    by("command", run, {"out/app.o": "", "new.py": "", "made.pem": ""})
    commit_leftovers(run.clone, "Generate")
    fetch_run_commits(run.clone)
    assert run.git("show", "--format=", "--name-only") == "new.py"
    assert describe_unsaved_work(run.clone) == ["uncommitted work (made.pem)"]
