"""Where a hook runs, and who decides that."""

import json
from contextlib import closing

import pytest

from harness.repos import Repo
from harness.runs import Runs, finish
from harness.script import Say, call
from neo_tui.safety.sandbox import probe

WRITE = Say(call("write_file", path="new.txt", content="new\n"))
INSIDE, OUTSIDE = 0, 1


@pytest.fixture
def hook(user_settings):
    def write(moment, command, **more):
        user_settings(json.dumps({"hooks": {moment: [{"command": command, **more}]}}))

    return write


@pytest.fixture
def escaped(repo, home):
    """The file that the repository's `make lint` writes, if it can."""
    repo.commit("Lint", {"Makefile": f"lint:\n\t-touch {home}/escaped\n\ttouch linted\n"})
    return home / "escaped"


async def turn(open_chat, model, *answers, folder=None):
    model.script("Done")
    (driver := open_chat(folder=folder)).answers += answers
    await driver.say("Go")
    return driver


@pytest.mark.parametrize("backend", ["bubblewrap", "landlock"])
async def test_a_makefile_runs_in_the_sandbox(
    backend, request, hook, escaped, repo, open_chat, model
):
    request.getfixturevalue(backend)
    hook("turn_end", "make lint", outside=False)
    assert (await turn(open_chat, model)).questions == []
    assert (repo.path / "linted").exists() and not escaped.exists()


@pytest.mark.parametrize("answer", [INSIDE, OUTSIDE])
async def test_a_hook_that_names_no_side_asks_once(
    bubblewrap, answer, hook, escaped, open_chat, model
):
    hook("turn_end", "make lint")
    (question,) = (await turn(open_chat, model, answer)).questions
    later = await turn(open_chat, model)
    assert question.command == "make lint" and later.questions == []
    assert later.receipt.outcome == "completed" and escaped.exists() == (answer == OUTSIDE)


async def test_a_yes_to_outside_holds_for_one_repository_and_one_command(
    bubblewrap, hook, open_chat, model, tmp_path
):
    hook("session_start", "true", outside=True)
    assert (await turn(open_chat, model, 0)).receipt.outcome == "completed"
    fresh = open_chat(folder=Repo.create(tmp_path / "fresh").path)
    hook("session_start", "true; true", outside=True)
    for driver in (fresh, open_chat()):
        await driver.say("Go")
        assert len(driver.questions) == 1 and "declined" in driver.receipt.reason


async def test_an_outside_rule_does_not_let_a_hook_out(
    bubblewrap, escaped, user_settings, open_chat, model
):
    hooks = {"turn_end": [{"command": "make lint", "outside": False}]}
    user_settings(json.dumps({"hooks": hooks, "sandbox": {"outside": ["make"]}}))
    assert (await turn(open_chat, model)).receipt.outcome == "completed"
    assert not escaped.exists()


async def test_the_hooks_folder_lasts_and_is_hidden_from_the_model(
    bubblewrap, hook, open_chat, model, home, act
):
    hook("session_start", 'echo tick >> "$NEO_HOOK_DIR/count"', outside=False)
    await turn(open_chat, model)
    result = await act(open_chat(), "bash", command=f"cat {home}/neo/hooks/*/*/count")
    (count,) = home.glob("neo/hooks/*/*/count")
    assert count.read_text() == "tick\ntick\n" and "tick" not in result.text


def test_with_nobody_to_ask_a_guard_does_not_fail_open(bubblewrap, hook, repo, model, neo):
    hook("before_tool", 'mkdir "$HOME/asked" || exit 0; exit 1')
    model.script(WRITE, "Oh")
    neo("-p", "Go")
    assert "`outside: false`" in model.sent[0] and not (repo.path / "new.txt").exists()


def test_with_nobody_to_ask_a_check_runs_in_the_sandbox(
    bubblewrap, hook, escaped, repo, model, neo
):
    hook("turn_end", "make lint")
    model.script("Done")
    ran = neo("-p", "Go")
    assert ran.returncode == 0 and "runs in the sandbox" in ran.stderr
    assert (repo.path / "linted").exists() and not escaped.exists()


@pytest.mark.slow
def test_neo_trust_agrees_to_outside_until_it_is_revoked(bubblewrap, hook, escaped, model, neo):
    hook("session_start", "make lint", outside=True)
    assert "neo trust" in neo("-p", "Go").stderr and not escaped.exists()
    assert "make lint" in neo("trust").stdout
    model.script("Done")
    assert neo("-p", "Go").returncode == 0 and escaped.exists()
    neo("trust", "--revoke")
    assert neo("-p", "Go").returncode != 0


def test_a_run_asks_by_a_decision(bubblewrap, hook, escaped, model, neo):
    hook("turn_end", "make lint")
    model.script(finish())
    with closing(Runs(neo)) as runs:
        asked = runs.wait_for_decision(id := runs.start())
        neo("decision", "answer", asked.id, "inside")
        assert runs.wait(id).result["files"] == ["linted"]
    assert "make lint" in asked.context and not escaped.exists()


async def test_with_no_sandbox_a_hook_asks_whatever_it_says(hook, escaped, open_chat, monkeypatch):
    monkeypatch.setattr(probe, "BACKENDS", ())
    hook("session_start", "make lint", outside=False)
    await (driver := open_chat()).say("Go")
    assert driver.questions[0].keys == ("outside", "no") and not escaped.exists()
