import sys

import pytest

from neo_tui.repo.checkpoints import snapshots, store, sweep
from neo_tui.repo.checkpoints.coverage import MAX_IGNORED_ENTRIES
from neo_tui.repo.checkpoints.sweep import MAX_FILE_BYTES, Limits

CROWD = f"mkdir data; touch data/{{0..{MAX_IGNORED_ENTRIES}}}"


def paths(change):
    return [file.path for file in change.files]


@pytest.mark.parametrize(
    ("setup", "folder"),
    [
        ("mkdir node_modules", "node_modules"),
        ("mkdir env; touch env/pyvenv.cfg", "env"),
        ("mkdir src/build; echo build/ > .gitignore", "src/build"),
        (f"{CROWD}; echo data > .gitignore", "data"),
    ],
)
def test_dependency_and_build_folders_are_reported_and_not_saved(agent, setup, folder):
    agent.shell(f"{setup}; touch -d yesterday {folder}")
    change = agent.run(f"touch {folder}/new")
    assert (change.files, change.uncovered) == ((), (f"{folder}/",))
    assert agent.plan(change).uncovered == (f"{folder}/",)


def test_a_file_that_grows_huge_is_reported_and_left_while_the_rest_is_undone(agent, repo):
    first = agent.run("echo x | tee a.py src/b.py")
    second = agent.run(f"truncate -s {MAX_FILE_BYTES + 1} a.py")
    assert agent.plan(first, second).uncovered == ("a.py",)
    assert paths(agent.undo(first, second)) == ["src/b.py"]
    assert not agent.run("true")
    assert paths(agent.run("echo small > a.py")) == []


def test_a_named_file_is_covered_even_if_huge_and_among_dependencies(agent, repo):
    repo.write({"node_modules/big.js": "x" * (MAX_FILE_BYTES + 1)})
    agent.undo(agent.edit("node_modules/big.js", "small"))
    assert repo.read("node_modules/big.js") == "x" * (MAX_FILE_BYTES + 1)


def test_an_edit_outside_the_workspace_or_in_git_is_reported(agent, tmp_path):
    assert agent.edit("../outside", "x").uncovered == (str(tmp_path / "outside"),)
    change = agent.edit(".git/description", "x")
    assert (change.files, change.uncovered) == ((), (".git/description",))


def test_a_commit_a_lost_repository_and_a_pipe_are_reported(agent):
    agent.shell("git init -q nested")
    change = agent.run("git commit -q --allow-empty -m x; rm -rf nested; mkfifo pipe")
    assert change.uncovered == (".git/", "nested/.git/", "pipe")


@pytest.mark.parametrize(("old", "new"), [("", "data a.py"), ("data a.py", "")])
def test_editing_gitignore_makes_no_file_look_created_or_deleted(agent, old, new):
    agent.shell(rf"{CROWD}; printf '%s\n' x {old} > .gitignore")
    change = agent.run(rf"printf '%s\n' x {new} > .gitignore")
    assert (paths(change), change.folders, change.uncovered) == ([".gitignore"], (), ())
    assert paths(agent.run("echo x > data/0")) == ([] if new else ["data/0"])


def test_a_home_folder_keeps_its_hidden_folders_and_neos_own_files_out(open_agent, home):
    agent = open_agent(home)
    agent.shell("mkdir .ssh notes; touch .ssh/key notes/a")
    assert paths(agent.run("echo x | tee .ssh/key notes/a neo/config.yaml")) == ["notes/a"]


def test_a_huge_folder_is_covered_from_the_top_down_to_the_limit(open_agent, tmp_path, monkeypatch):
    monkeypatch.setattr(snapshots, "WITHOUT_GIT", Limits(entries=20, saved_bytes=100, seconds=60))
    agent = open_agent(tmp_path)
    agent.shell("mkdir -p a/crowd z; touch a/crowd/{1..30} z/f; head -c 101 /dev/zero > big")
    assert not agent.checkpoints.prime()
    change = agent.run("mkdir new; touch new/{1..30}; rm -r a/crowd big; echo x > z/f")
    assert (paths(change), change.uncovered) == (["z/f"], ("a/crowd/", "big", "new/"))


def test_a_full_store_takes_no_more_snapshots_but_still_covers_edits(agent, monkeypatch):
    assert agent.checkpoints.prime()
    monkeypatch.setattr(store, "MAX_BYTES", 0)
    assert "new" in agent.run("echo x > new").uncovered
    assert paths(agent.edit("a.py", "x")) == ["a.py"]


@pytest.mark.skipif(sys.platform != "linux", reason="needs inotify")
@pytest.mark.parametrize("open_agent", ["watched"], indirect=True)
def test_only_the_folders_that_changed_are_looked_at_again(agent, repo, monkeypatch):
    repo.write({f"part{number}/f": "" for number in range(20)})
    agent.checkpoints.prime()
    looks = []
    look = sweep._is_untouched
    monkeypatch.setattr(sweep, "_is_untouched", lambda *given: looks.append(1) or look(*given))
    assert paths(agent.run("echo x > part7/f")) == ["part7/f"]
    assert len(looks) == 1


@pytest.mark.skipif(sys.platform != "linux", reason="needs inotify")
@pytest.mark.parametrize("open_agent", ["watched"], indirect=True)
def test_a_change_is_seen_after_more_events_than_the_kernel_keeps(agent):
    flood = "for ((i = 0; i < 10000; i++)); do : > a.py; : > README.md; done"
    assert "src/b.py" in paths(agent.run(f"{flood}; echo x > src/b.py"))
