"""A message in a here-document becomes a word, and nothing else does."""

import subprocess

import pytest

from neo_tui.config.paths import Project
from neo_tui.safety.commands.here_documents import inline_messages
from neo_tui.safety.commands.parser import parse_script
from neo_tui.tools.bash import BashArguments, BashTool
from neo_tui.tools.workspace import Workspace

MESSAGE = 'fix(cli): quote `$HOME` and "\\n"\n\n1) It\'s $(touch ran) at EOF, not --amend *.'


@pytest.mark.parametrize(
    "command",
    [
        f"git commit -m \"$(cat <<'EOF'\n{MESSAGE}\nEOF\n)\"",
        f'git add . && git commit --message="$(cat << "END"\n{MESSAGE}\n\nEND\n  )" && git status',
        f"git commit -F - <<'EOF'\n{MESSAGE}\nEOF",
        f"git commit -q --file=- --no-edit <<'EOF' && git status\n{MESSAGE}\nEOF\ngit log\n",
        f"git commit -aF- <<'EOF'\n{MESSAGE}\nEOF\n",
    ],
)
def test_the_plain_form_commits_the_same_message(repo, command):
    repo.write({"a": "a"})
    repo.git("add", "a")
    assert not parse_script(command).plain
    inlined = inline_messages(command)
    assert parse_script(inlined).plain
    subprocess.run(["bash", "-c", inlined], cwd=repo.path, check=True, capture_output=True)
    assert repo.git("log", "-1", "--format=%B") == MESSAGE
    assert not (repo.path / "ran").exists()


def test_an_unquoted_delimiter_will_do_if_nothing_is_expanded():
    assert inline_messages("git commit -F - <<EOF\nSay why\nEOF") == "git commit -m 'Say why'"


def test_a_command_after_the_delimiter_stays_a_command():
    script = parse_script(inline_messages("git commit -F - <<'EOF'\nA\nEOF\nrm a\nEOF"))
    assert [command[0].text for command in script.commands] == ["git", "rm", "EOF"]


@pytest.mark.parametrize(
    "command",
    [
        "git commit -F - <<EOF\n$(rm a)\nEOF",
        'git commit -m "$(cat <<EOF\n`rm a`\nEOF\n)"',
        "git commit -m \"$(cat <<'EOF'\nA\nEOF\nrm a\nEOF\n)\"",
        "git commit -m \"$(cat <<'EOF' | sh\nrm a\nEOF\n)\"",
        "git commit -m \"$(cat .env <<'EOF'\nA\nEOF\n)\"",
        "git commit -F - <<'EOF' > a\nA\nEOF",
        "git commit -F - <<'EOF'\nIt never ends",
        "git commit -m a; sh -F - <<'EOF'\nrm a\nEOF",
        "echo 'git commit -F - <<EOF\nA\nEOF\n'",
        "cat > a.sh <<'END'\ngit commit -F - <<'EOF'\nA\nEOF\nEND",
    ],
)
def test_anything_else_stays_as_it_is(command):
    assert inline_messages(command) == command


async def test_the_bash_tool_has_the_gate_judge_the_plain_form(repo):
    tool = BashTool(Workspace(Project.at(repo.path), sandboxed=False))
    action = await tool.action(BashArguments("git commit -F - <<'EOF'\nQuote `a`\nEOF"))
    assert action.command == "git commit -m 'Quote `a`'"
