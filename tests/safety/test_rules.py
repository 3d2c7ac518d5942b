import shlex

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from neo_tui.config.errors import ConfigError
from neo_tui.config.paths import Project
from neo_tui.safety.actions import Allow, Ask, Deny
from neo_tui.safety.trust import load_trusted_config


@pytest.mark.parametrize("rule", ["git\xa0push", " git  push ", "git push *", "Git push", "Bash"])
def test_a_deny_rule_holds_however_it_was_typed(judge, rule):
    assert isinstance(judge("git push origin", deny=(rule,)), Deny)


@pytest.mark.parametrize("rule", ["Bash(git push:*)", "git push:*", "mcp__github__merge"])
def test_another_tools_kind_of_rule_stops_the_start(repo, rule):
    repo.write({"neo.yaml": f"permissions: {{deny: ['{rule}']}}"})
    with pytest.raises(ConfigError, match="would match nothing"):
        load_trusted_config(Project.at(repo.path))


def test_allowed_commands_may_be_piped(judge):
    assert judge("grep x f 2>&1 | head", allow=("grep", "head")) == Allow()
    # These two pass by their rules alone.
    assert isinstance(judge("grep -f p f 2>&1 | head -z"), Ask)
    assert judge("grep -f p f 2>&1 | head -z", allow=("grep", "head")) == Allow()


@pytest.mark.parametrize("command", ["git status && rm a", "env rm a", "git status $(rm a)"])
def test_an_allowed_command_carries_no_other_along(judge, command):
    assert isinstance(judge(command, allow=("git status",)), Ask)


@pytest.mark.parametrize("rule", ["make test", "make test *", " make  'test' "])
@pytest.mark.parametrize(
    "command",
    [
        "make test",
        "make 'test' -j2 >/dev/null 2>&1",
        "cd src && CI=1 timeout 60 make test | tail -5",
    ],
)
def test_a_prefix_covers_its_command(judge, rule, command):
    assert judge(command, allow=(rule,)) == Allow()


@pytest.mark.parametrize(
    "command",
    [
        "make",
        "make tests",
        "./make test",
        "sudo make test",
        "make test > log",
        "make test $ARGS",
        "PATH=. make test",
        "PATH=.; make test",
        "cd .. && make test",
        "make test <<E\n`rm a`\nE",
        "make test 'open",
    ],
)
def test_a_prefix_covers_nothing_more(judge, command):
    assert isinstance(judge(command, allow=("make test", "", "*", "it's")), Ask)


@pytest.mark.parametrize("command", ["env rm a", "ls | xargs rm", "find . -exec rm {} +"])
def test_allowing_a_wrapper_does_not_allow_what_it_wraps(judge, command):
    assert isinstance(judge(command, allow=("env", "xargs", "find")), Ask)


DISGUISES = [
    "/bin/rm a",
    r"\rm a",
    '"r"m a',
    r'"r"\m a',
    "$'rm' a",
    "r\\\nm a",
    "ls\n\\rm a",
    "A=1 rm a",
    ">log rm a",
    "env -u B A=1 rm a",
    "env -S 'rm a'",
    "sudo -u root nice -n 5 rm a",
    "time rm a",
    "timeout -s KILL 5 rm a",
    "command rm a",
    "uv run rm a",
    "ls | xargs -I {} rm {}",
    r"find . -exec echo {} \; -exec rm {} \;",
    "bash -o pipefail -lc 'ls; rm a'",
    'sh -c "rm $x"',
    "eval rm a",
    "trap 'rm a' EXIT",
    "echo 'rm a' | sh",
    "bash <<'E'\nrm a\nE",
    "bash <<< 'rm a'",
    "echo $(rm a)",
    'echo "`ls` `rm a`"',
    "echo ${x:-`rm a`}",
    "cat <<E\n`rm a`\nE",
    "cat <(rm a)",
    "for x in a; do rm $x; done",
    "if true; then (rm a); fi",
    "f() { rm a; }; f",
    "rm a\necho 'open",
]


@pytest.mark.parametrize("command", DISGUISES)
def test_deny_and_ask_rules_see_through_disguises(judge, command):
    assert isinstance(judge(command, yolo=True, allow=("bash", "rm"), deny=("rm",)), Deny)
    assert "`rm`" in judge(command, allow=("bash", "rm"), ask=("rm",)).reason


@pytest.mark.parametrize(
    ("rule", "command"),
    [
        ("git push", "git -C x push"),
        ("git push", "git --no-pager -c a=b push origin"),
        ("git push", "ls && git >log push"),
        ("git push --force", "git push origin main --force"),
        ("rm -rf", "rm -f a -r"),
        ("make ENV=prod", "make ENV=prod deploy"),
        ("cargo publish", "cargo +nightly publish"),
    ],
)
def test_flags_do_not_hide_a_denied_command(judge, rule, command):
    assert f"`{rule}`" in judge(command, yolo=True, deny=(rule,)).reason


@pytest.mark.parametrize(
    "command",
    [
        "rmdir a",
        "echo rm a",
        "command -v rm",
        "timeout 5 grep rm f",
        "git stash push",
        "git commit -m 'Use `rm a`; git push' > log",
        "cat > notes <<'E'\nrm a\n`rm a`\nE",
    ],
)
def test_mentioning_a_denied_command_is_not_running_it(judge, command):
    assert judge(command, allow=("bash",), deny=("rm", "git push")) == Allow()


@pytest.mark.parametrize("command", ["$x a", "/bin/r? a", "git $x", "cat f | sh", 'eval "$x"'])
def test_a_computed_command_asks_if_it_could_be_a_denied_one(judge, command):
    assert judge(command, allow=("bash",)) == Allow()
    assert isinstance(judge(command, allow=("bash",), deny=("rm", "git push")), Ask)


@pytest.mark.parametrize(
    "command", ["$(" * 20_000 + ")" * 20_000, "a " * 500_000], ids=["deep", "long"]
)
def test_a_command_too_large_to_read_asks(judge, command):
    assert isinstance(judge(f"echo {command}", allow=("bash",), deny=("rm",)), Ask)


@pytest.mark.parametrize("opening", ["env ", "env -u A ", "eval ", "( ", "$("])
def test_endless_nesting_gets_an_answer(judge, opening):
    closing = ")" if "(" in opening else ""
    assert judge(opening * 1500 + "rm a" + closing * 1500, allow=("bash",), deny=("rm",)) != Allow()


@pytest.mark.parametrize(
    ("command", "rules"),
    [
        ("pytest -q tests | tail", ("pytest",)),
        (".venv/bin/python -m pytest -q", (".venv/bin/python -m pytest",)),
        ("uv run ruff check . && timeout 9 npm run lint", ("uv run ruff check", "npm run lint")),
        ("git add . && git commit -m 'Fix it'", ("git add", "git commit")),
        ("python tools/check.py a", ("python tools/check.py",)),
        ("make test; make test", ("make test",)),
    ],
)
def test_the_offered_rules_are_narrow_and_enough(judge, command, rules):
    assert judge(command).rules == rules
    assert judge(command, allow=rules) == Allow()


@pytest.mark.parametrize(
    "command",
    [
        "python",
        "python -c 'print(1)'",
        "bash -c pytest",
        "rm a",
        "sudo make test",
        "git push",
        "git -c a=b commit",
        "uv run python",
        "pytest && rm a",
        "pytest > log",
    ],
)
def test_no_rule_is_offered_where_none_is_safe(judge, command):
    assert judge(command).rules == ()


# The gate keeps no state, so one workspace serves every example.
shared_workspace = settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
arguments = st.lists(st.text("ab -;&|$`'\"\\\n#*(){}<>é", max_size=6).map(shlex.quote), max_size=3)
allowed = arguments.map(lambda words: " ".join(["make test", *words]))
joiners = st.sampled_from([" && ", "||", "; ", " | ", "\n", " & "])
wrappings = st.sampled_from(
    ["( {} )", "{{ {}; }}", 'make test "$( {} )"', "while true; do {}; done", "sh -c {quoted}"]
)


@shared_workspace
@given(st.lists(allowed, min_size=1, max_size=4), joiners)
def test_any_chain_of_allowed_commands_passes_whatever_it_quotes(judge, parts, joiner):
    assert judge(joiner.join(parts), allow=("make test",), deny=("rm",)) == Allow()


@shared_workspace
@given(st.lists(st.tuples(allowed, joiners, st.booleans(), st.none() | wrappings), max_size=4))
def test_one_other_command_anywhere_is_found(judge, layers):
    command = "rm a"
    for other, joiner, first, wrapping in layers:
        command = joiner.join([other, command] if first else [command, other])
        if wrapping:
            command = wrapping.format(command, quoted=shlex.quote(command))
    assert isinstance(judge(command, allow=("make test",)), Ask)
    assert isinstance(judge(command, yolo=True, deny=("rm",)), Deny)
