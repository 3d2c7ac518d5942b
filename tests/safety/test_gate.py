import pytest

from neo_tui.config.paths import Project
from neo_tui.config.settings import Permissions
from neo_tui.safety.actions import (
    Access,
    Allow,
    Ask,
    CommandAction,
    Deny,
    Grant,
    ReadAction,
    WriteAction,
)
from neo_tui.safety.gate import Gate

FILE_TOOLS = ("read_file", "edit_file")


def verdicts(root, name, access=Access.WRITE, yolo=False):
    """For reading and for writing, with both tools allowed by name."""
    gate = Gate(Project.at(root), Permissions(allow=FILE_TOOLS))
    path = (root / name).resolve()
    calls = zip(FILE_TOOLS, (ReadAction(path), WriteAction(path, "")), strict=True)
    return tuple(type(gate.judge(tool, action, Grant(access, yolo))) for tool, action in calls)


@pytest.mark.parametrize("name", ["src/a.py", ".env.example", ".gitignore", ".github/ci.yml"])
def test_the_workspace_is_open_without_any_rule(shop, name):
    gate = Gate(Project.at(shop), Permissions())
    assert gate.judge("read_file", ReadAction(shop / name), Grant()) == Allow()
    assert gate.judge("edit_file", WriteAction(shop / name, ""), Grant()) == Allow()


@pytest.mark.parametrize("name", ["../shop2/a", "docs/out/a", ".env", "docs/notes.txt", "a/B.PEM"])
def test_secrets_and_the_outside_ask(shop, name):
    assert verdicts(shop, name) == (Ask, Ask)
    assert verdicts(shop, name, yolo=True) == (Allow, Allow)


@pytest.mark.parametrize("name", [".git/config", "lib/.GIT", "a/b/Neo.YAML", "a/.neo/agents/x"])
def test_writing_what_controls_git_or_neo_asks(shop, name):
    assert verdicts(shop, name) == (Allow, Ask)


def test_linked_settings_are_guarded_under_their_real_name(shop):
    (shop / "neo.yaml").symlink_to("f")
    assert verdicts(shop, "neo.yaml") == (Allow, Ask)


def test_a_workspace_may_itself_lie_under_a_guarded_name(tmp_path):
    (root := tmp_path / ".neo/project").mkdir(parents=True)
    assert verdicts(root, "a.py") == (Allow, Allow)


def test_neos_own_folder_asks_even_inside_the_workspace(home):
    assert verdicts(home, "neo/config.yaml") == (Ask, Ask)
    assert verdicts(home, "neovim/init.lua") == (Allow, Allow)


def test_a_read_only_turn_asks_to_edit_and_a_read_only_agent_is_refused(shop):
    assert verdicts(shop, "f", Access.ASK) == (Allow, Ask)
    assert verdicts(shop, "f", Access.ASK, yolo=True) == (Allow, Allow)
    assert verdicts(shop, "f", Access.READ, yolo=True) == (Allow, Deny)


@pytest.mark.parametrize(
    "command", ["echo x > f", "python -c \"open('f', 'w').write('x')\"", "git commit --amend"]
)
def test_read_only_is_enforced_whatever_the_rules_allow(judge, command):
    allow = ("bash", "echo", "python", "git commit")
    assert judge(command, allow=allow) == Allow()
    assert judge(command, Access.ASK, allow=allow).rules == ()
    assert isinstance(judge(command, Access.READ, yolo=True, allow=allow, ask=allow), Deny)


def test_deny_beats_ask_beats_allow(judge):
    assert isinstance(judge("ls", allow=("ls",), ask=("ls",), deny=("ls",)), Deny)
    assert judge("pytest", allow=("pytest",), ask=("pytest",)).rules == ()
    assert judge("pytest", yolo=True, ask=("pytest",)) == Allow()
    assert isinstance(judge("$TOOL -rf x", yolo=True, deny=("rm -rf",)), Deny)
    assert judge("$TOOL -rf x", yolo=True, ask=("rm -rf",)) == Allow()


def test_a_tool_that_touches_nothing_answers_only_to_its_name(shop):
    gate = Gate(Project.at(shop), Permissions(ask=("agent",), deny=("jobs",)))
    assert gate.judge("workflow", None, Grant(Access.READ)) == Allow()
    assert isinstance(gate.judge("agent", None, Grant()), Ask)
    assert isinstance(gate.judge("jobs", None, Grant(yolo=True)), Deny)


def test_a_prefix_that_starts_with_a_tools_name_is_not_that_tool(judge):
    assert isinstance(judge("rm a", allow=("bash *", "bash check.sh")), Ask)


def test_an_answer_lasts_for_the_gate_that_was_given_it(shop, judge):
    gate = Gate(Project.at(shop), Permissions())
    gate.allow(gate.judge("bash", CommandAction("pytest -q"), Grant()).rules)
    assert gate.judge("bash", CommandAction("pytest -x"), Grant()) == Allow()
    assert isinstance(judge("pytest -x"), Ask)
