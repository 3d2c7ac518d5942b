import os
import resource
import shutil
import tempfile
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from neo_tui.config.errors import NeoError
from neo_tui.repo.checkpoints.restore import RestoreConflictError
from neo_tui.repo.checkpoints.values import ChangeSet, FileChange


def test_undo_takes_back_sed_and_spares_the_users_edits_before_between_and_after(agent, repo):
    repo.write({"a.py": "one\nmine\n"})
    first = agent.run("sed -i s/one/1/ a.py")
    repo.write({"README.md": "between\n"})
    second = agent.run("sed -i s/1/uno/ a.py")
    repo.write({"src/b.py": "after\n", "third.txt": "new\n"})
    agent.undo(first, second)
    names = ("a.py", "README.md", "src/b.py", "third.txt")
    assert list(map(repo.read, names)) == ["one\nmine\n", "between\n", "after\n", "new\n"]


def test_a_file_edited_by_both_shows_the_conflict_and_nothing_changes(agent, repo):
    change = agent.run("echo agent > a.py; echo agent > src/b.py")
    repo.write({"a.py": "agent\nuser\n"})
    state = agent.state()
    (conflict,) = agent.plan(change).conflicts
    assert conflict.diff == "--- a.py\n+++ a.py\n@@ -1 +1,2 @@\n agent\n+user\n"
    with pytest.raises(RestoreConflictError, match=r"a\.py"):
        agent.undo(change)
    assert agent.state() == state


def test_an_edit_between_two_calls_conflicts_only_when_both_are_undone(agent, repo):
    first = agent.edit("a.py", "first\n")
    repo.write({"a.py": "user\n"})
    second = agent.edit("a.py", "second\n")
    assert "-first\n+user\n" in agent.plan(first, second).conflicts[0].diff
    agent.undo(second)
    assert repo.read("a.py") == "user\n"


def test_an_edit_made_after_the_plan_was_shown_stops_it(agent, repo):
    plan = agent.plan(agent.run("echo agent | tee a.py src/b.py"))
    repo.write({"src/b.py": "user\n"})
    with pytest.raises(RestoreConflictError):
        agent.checkpoints.apply(plan)
    assert (repo.read("a.py"), repo.read("src/b.py")) == ("agent\n", "user\n")


def test_a_folder_with_no_git_is_restored_and_gains_no_files(open_agent, tmp_path):
    agent = open_agent(tmp_path)
    agent.shell("mkdir notes; echo a > notes/a; echo b > b")
    state = agent.state()
    agent.undo(agent.run("sed -i s/a/x/ notes/a; rm b; touch c"))
    assert agent.state() == state


@pytest.mark.parametrize(
    ("setup", "command"),
    [
        (r"printf '\xef\xbb\xbfa\r\n\xff' > f; echo '* text eol=lf' > .gitattributes", "echo > f"),
        ("chmod 600 a.py; chmod 755 src/b.py", "rm a.py src/b.py"),
        ("chmod 600 a.py", "chmod 644 a.py"),
        ("chmod 700 src", "rm -r src"),
        ("", "echo x > src/b.py; chmod 555 src"),
        ("ln -s a.py link; ln -s nowhere broken", "ln -sf src link; rm broken; echo x > broken"),
        ("", "mkdir -p x/y/z x/empty; echo new > x/y/z/f"),
        ("mkdir empty", "touch empty/f"),
        ("mkdir empty", "rmdir empty"),
        ("", "rm a.py; mkdir -p a.py/in; echo x > a.py/in/f"),
        ("", "rm -r src; echo x > src"),
        ("", "mv src lib; mkdir src; echo x > src/b.py"),
        ("mkdir -p p/in q/in; echo p > p/in/f; echo q > q/in/f", "mv p t; mv q p; mv t q"),
        ("echo KEY=1 > .env; echo rows > db.sqlite3", "rm db.sqlite3; echo > .env"),
        ("echo instance > .gitignore; mkdir instance; echo x > instance/db", "rm -r instance"),
        ("git init -q nested; echo x > nested/f", "echo y > nested/f; touch nested/g"),
        ("mkdir dist; echo x > dist/f; git add dist; echo dist > .gitignore", "rm -r dist"),
        ("mkdir src/build; echo x > src/build/f", "rm src/build/f"),
        (r"echo x > $'caf\xe9'", r"rm $'caf\xe9'; mkdir $'\xff'; touch $'\xff/a\nb' ./--help :x"),
        ("cp -p a.py ../times", "echo two > a.py; touch -r ../times a.py"),
    ],
)
def test_undo_and_redo_are_exact(agent, setup, command):
    agent.shell(setup)
    before = agent.state()
    change = agent.run(command)
    after = agent.state()
    assert before != after and change.uncovered == ()
    undone = agent.undo(change)
    assert agent.state() == before
    agent.undo(undone)
    assert agent.state() == after


def test_a_write_through_a_hard_link_is_seen_under_both_names(agent):
    agent.run("ln src/b.py twin")
    assert [it.path for it in agent.run("echo x >> twin").files] == ["src/b.py", "twin"]


def test_a_folder_is_seen_anew_when_it_is_replaced_while_a_process_holds_it(agent, repo):
    agent.run("mkdir held")
    held = os.open(repo.path / "held", os.O_RDONLY)
    change = agent.run("rmdir held; mkdir held; touch held/f")
    os.close(held)
    assert [file.path for file in change.files] == ["held/f"]


def test_the_plan_says_what_happens_to_each_file(agent):
    plan = agent.plan(agent.run("echo x > a.py; rm src/b.py; touch c"))
    actions = {file.path: file.action for file in plan.files}
    assert actions == {"a.py": "restored", "src/b.py": "recreated", "c": "removed"}


def test_a_call_that_changes_nothing_is_falsy(agent):
    assert not agent.run("touch a.py; git status -s; mkdir __pycache__; touch __pycache__/a.pyc")
    assert not agent.edit("a.py", "one\n")


def test_an_edits_new_folders_go_unless_the_user_has_put_something_there(agent, repo):
    change = agent.edit("x/y/new.py", "new\n")
    repo.write({"x/mine": "mine"})
    agent.undo(change)
    assert set(agent.state("x")) == {"mine"}


def test_an_edit_through_a_link_restores_the_file_behind_it(agent, repo):
    agent.shell("ln -s src/b.py link")
    state = agent.state()
    agent.undo(agent.edit("link", "new\n"))
    assert agent.state() == state


def test_calls_that_overlap_do_not_conflict_with_each_other(agent, repo):
    outer = agent.checkpoints.before()
    inner = agent.edit("a.py", "new\n")
    agent.undo(inner, agent.checkpoints.after(outer))
    assert repo.read("a.py") == "one\n"


def test_nothing_is_written_through_a_folder_that_the_user_made_a_link(agent, tmp_path):
    change = agent.run("rm src/b.py")
    plan = agent.plan(change)
    agent.shell("mv src ../outside; ln -s ../outside src")
    assert [conflict.path for conflict in agent.plan(change).conflicts] == ["src"]
    with pytest.raises(RestoreConflictError):
        agent.checkpoints.apply(plan)
    assert list((tmp_path / "outside").iterdir()) == []


def test_a_folder_that_the_agent_made_a_link_comes_back_and_the_outside_stays(agent, tmp_path):
    state = agent.state()
    agent.undo(agent.run("mv src ../outside; ln -s ../outside src; echo x > src/b.py"))
    assert agent.state() == state
    assert (tmp_path / "outside/b.py").read_text() == "x\n"


def test_a_record_that_names_a_path_outside_is_refused(agent):
    (file,) = agent.run("rm a.py").files
    with pytest.raises(NeoError, match="not a path inside"):
        agent.undo(ChangeSet((FileChange(b"../a.py", file.before, None),)))


def test_the_users_file_in_a_folder_that_replaced_a_file_is_a_conflict(agent, repo):
    change = agent.run("rm a.py; mkdir a.py; touch a.py/f")
    repo.write({"a.py/mine": "mine"})
    assert [conflict.path for conflict in agent.plan(change).conflicts] == ["a.py"]


def test_a_renamed_file_that_still_answers_to_its_old_case_is_not_lost(agent):
    change = agent.run("mv a.py A.py")
    agent.shell("ln A.py a.py")  # what a file system that ignores case shows
    actions = {file.path: file.action for file in agent.plan(change).files}
    assert actions == {"A.py": "removed", "a.py": "recreated"}


def test_a_failure_halfway_is_rolled_back_and_can_be_tried_again(agent, repo):
    repo.write({"z.bin": bytes(5 << 20)})
    before = agent.state()
    change = agent.run("echo x > a.py; rm -r src z.bin; mkdir new; touch new/f")
    after = agent.state()
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (4 << 20, limits[1]))
    try:
        with pytest.raises(NeoError, match=r"too large\. Nothing was changed"):
            agent.undo(change)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert agent.state() == after
    agent.undo(change)
    assert agent.state() == before


def test_an_undo_that_was_cut_short_is_finished_by_the_next(agent, repo):
    state = agent.state()
    change = agent.run("echo x | tee a.py src/b.py")
    repo.write({"a.py": "one\n"})
    agent.undo(change)
    assert agent.state() == state


def act(root, parts, kind, content):
    """Make a path be `kind`, whatever is in the way."""
    path = root.joinpath(*parts)
    for folder in reversed(path.parents[: len(parts) - 1]):
        if not folder.is_dir():
            folder.unlink(missing_ok=True)
            folder.mkdir()
    if path.is_dir():
        shutil.rmtree(path)
    elif path.is_symlink() or not isinstance(kind, int):
        path.unlink(missing_ok=True)
    if kind == "link":
        path.symlink_to("nowhere" + content.hex())
    elif kind == "folder":
        path.mkdir()
    elif kind != "gone":
        path.write_bytes(content)
        path.chmod(kind)


EDITS = st.tuples(
    st.lists(st.sampled_from("abc"), min_size=1, max_size=3),
    st.sampled_from([0o644, 0o600, 0o755, "link", "folder", "gone"]),
    st.binary(max_size=2),
)
TURN = st.tuples(st.sampled_from(["agent", "user"]), st.lists(EDITS, min_size=1, max_size=3))


@pytest.mark.slow
@settings(max_examples=25, suppress_health_check=list(HealthCheck))
@given(start=st.lists(EDITS, max_size=8), turns=st.lists(TURN, min_size=3, max_size=8))
def test_undo_leaves_only_the_users_edits_and_redo_is_its_inverse(
    open_agent, tmp_path, start, turns
):
    """The oracle is a second folder, in which the agent never acts."""
    real, oracle = (Path(tempfile.mkdtemp(dir=tmp_path)) for _ in range(2))
    for root in (real, oracle):
        (root / "both").mkdir()
        for edit in start:
            act(root, *edit)
    agent, changes = open_agent(real), []
    for owner, edits in turns:
        mark = agent.checkpoints.before() if owner == "agent" else None
        for parts, kind, content in edits:
            shared = "both" if len(content) == 1 else ""
            if owner == "agent":
                act(real / shared, parts, kind, content)
            else:  # in the same folders as the agent, under other names
                for root in (real, oracle):
                    act(root / shared, [f"my-{part}" for part in parts], kind, content)
        if mark:
            changes.append(agent.checkpoints.after(mark))
    after = agent.state()
    undone = agent.undo(*changes)
    assert agent.state() == agent.state(oracle)
    redone = agent.undo(undone)
    assert agent.state() == after
    assert agent.undo(redone) == undone
    agent.checkpoints.close()
