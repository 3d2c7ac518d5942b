import pytest

from neo_tui.safety.actions import Access, Allow, Ask, Deny
from neo_tui.safety.commands.read_only import MAX_PATHS, MAX_TREE_ENTRIES


@pytest.mark.parametrize("access", Access)
@pytest.mark.parametrize(
    "command",
    [
        "ls -la",
        "wc -l *.md src/*.py",
        "cat .env.example src/../f",
        "grep -rn /api/users src",
        "grep -n .env f",
        "rg -A 3 -e x src",
        "rg --files",
        "cd src && sed -n 1,5p a.py && git status",
        "git diff main...HEAD -- src | head -50",
        "git show HEAD:README.md",
        "git log --pretty=format:%h -3",
        "timeout 5 find . -type f",
    ],
)
def test_reading_the_workspace_asks_nothing(judge, command, access):
    assert judge(command, access) == Allow()


def test_the_workspace_may_be_named_in_full(judge, shop):
    assert judge(f"cd {shop} && cat {shop}/src/a.py") == Allow()


@pytest.mark.parametrize(
    "command",
    [
        "cat .env",
        "cat .e'n'v",
        "cat .en?",
        "cat .*",
        "cat .[e]nv",
        "cat .{env,x}",
        "cat certs/*",
        "cat docs/notes.txt",
        "cat docs/n*",
        "cat < .env",
        "cat ../elsewhere.txt",
        "cat docs/out/elsewhere.txt",
        "cat ~/notes",
        "cat $HOME/notes",
        "ls /",
        "echo ../*",
        "cd .. && ls",
        "cd && ls",
        "cd - && ls",
        "cd docs && cat notes.txt",
        "cd docs/out && ls",
        "(cd src); cat ../f",
        "grep -r A .",
        "grep -r src",
        "grep -r -A 3 src",
        "grep -R A docs",
        "grep -e A .env",
        "grep -f .env f",
        "rg A",
        "rg A certs",
        "find -L docs",
        "wc --files0-from=.env",
        "git show HEAD:.env",
        "git diff -- .env",
        "git diff f ../elsewhere.txt",
        "git diff --no-index src certs",
        "git -C .. status",
    ],
)
def test_reading_secrets_or_past_the_workspace_asks_with_no_rule_to_offer(judge, command):
    verdict = judge(command)
    assert isinstance(verdict, Ask)
    assert verdict.rules == ()


@pytest.mark.parametrize("rule", ["cat", "bash"])
def test_no_rule_lets_a_reader_name_a_secret(judge, rule):
    assert isinstance(judge("cat .env", allow=(rule,)), Ask)


def test_a_file_named_like_a_flag_is_noticed(judge, shop):
    (shop / "-o.md").write_text("")
    assert isinstance(judge("sort *.md", Access.READ), Deny)
    assert isinstance(judge("sort [-]o.md", Access.READ, yolo=True), Deny)


@pytest.mark.parametrize("move", ["cd", "cd -P /", "cd src/..", "pushd /"])
def test_nothing_is_proven_after_a_move_that_cannot_be_followed(judge, move):
    assert isinstance(judge(f"{move} && cat f", allow=("cd", "pushd")), Ask)
    assert isinstance(judge(f"{move} && git diff", Access.READ, yolo=True), Deny)


def test_git_is_not_trusted_in_a_folder_that_poses_as_a_repository(judge, shop):
    (shop / "src/HEAD").write_text("ref: refs/heads/main\n")
    assert isinstance(judge("cd src && git diff"), Ask)


def test_cdpath_makes_a_relative_cd_unknown(judge, monkeypatch, home):
    monkeypatch.setenv("CDPATH", str(home))
    assert isinstance(judge("cd src && ls"), Ask)


def test_a_search_that_takes_in_neos_own_folder_asks(judge, shop, monkeypatch):
    (shop / "src/state").mkdir()
    monkeypatch.setenv("NEO_HOME", str(shop / "src/state"))
    assert isinstance(judge("grep -r x src"), Ask)


def test_a_program_of_the_workspaces_own_is_not_taken_for_its_namesake(judge, repo):
    repo.write({".venv/bin/ls": "#!/bin/sh\n"})
    assert isinstance(judge("ls"), Ask)


def test_too_much_to_check_asks(judge, shop):
    for number in range(max(MAX_PATHS, MAX_TREE_ENTRIES)):
        (shop / f"src/{number}.py").touch()
    assert isinstance(judge("cat src/*"), Ask)
    assert isinstance(judge("grep -r x src"), Ask)
