"""/review runs none of a stranger's code without a question."""

from contextlib import closing

import pytest

from harness.github.sample import open_fork_pull
from harness.runs import Runs, bash, finish, stalled
from harness.script import Say, call
from neo_tui.agent.messages import Reply

RUN_IT = bash("sh check.sh")
REPORT = Say(call("findings", findings=[]))


@pytest.fixture
def pull(github, hosted):
    return open_fork_pull(github, hosted, {"check.sh": "touch ran\n"})


def check_out(repo, how, pull):
    if how == "detached":
        repo.git("fetch", "-q", "origin", "pull/1/head")
        return repo.git("switch", "-q", "--detach", "FETCH_HEAD")
    repo.git("fetch", "-q", "origin", "pull/1/head:theirs" if how == "fetched" else pull.head)
    repo.git("switch", "-q", *(["theirs"] if how == "fetched" else ["-c", "theirs", pull.head]))
    repo.git("fetch", "-q", "origin")
    follows = {
        "gh": ("origin", "refs/pull/1/head"),
        "gh, from the fork": (pull.source.ssh_url, "refs/heads/prices"),
    }
    for key, value in zip(("remote", "merge"), follows.get(how, ()), strict=False):
        repo.git("config", f"branch.theirs.{key}", value)


@pytest.mark.parametrize("named", ["1", "PR #1, with care", "look at {url}/files"])
async def test_a_named_pull_request_asks_before_any_code_runs(repo, model, open_chat, pull, named):
    check_out(repo, "untraced", pull)
    model.script(bash("git log --oneline"), RUN_IT, REPORT, "Done")
    await (driver := open_chat()).say(f"/review {named.format(url=pull.url)}")
    (question,) = driver.questions
    assert question.command == "sh check.sh" and "#1 by visitor" in question.note
    assert not (repo.path / "ran").exists()


@pytest.mark.parametrize("how", ["fetched", "detached", "gh", "gh, from the fork"])
async def test_a_checked_out_pull_request_asks_too(repo, model, open_chat, pull, how):
    check_out(repo, how, pull)
    model.script(RUN_IT, REPORT, "Done")
    await (driver := open_chat()).say("/review")
    assert "by visitor" in driver.questions[0].note and not (repo.path / "ran").exists()


@pytest.mark.slow
async def test_one_that_the_model_fetches_asks_in_subagents_and_later_turns(model, open_chat, pull):
    run_theirs = bash(f"git show {pull.head}:check.sh | sh")
    reviewer = Say(call("agent", name="reviewer", prompt="Try it"))
    model.script(Say(call("changes", pr=1)), reviewer, run_theirs, REPORT, "Could not", "Done")
    await (driver := open_chat()).say("What is in the visitor's work?")
    model.script(run_theirs, "Done")
    await driver.say("Try it")
    assert ["by visitor" in question.note for question in driver.questions] == [True, True]


@pytest.mark.slow
async def test_a_resumed_review_still_asks(repo, model, open_chat, pull):
    check_out(repo, "untraced", pull)
    model.script("Hello", REPORT, "Done", RUN_IT, "Done")
    await (first := open_chat()).say("Hello")
    await first.say("/review 1")
    await first.chat.close()
    await (resumed := open_chat(first.id)).say("Try it")
    assert "by visitor" in resumed.questions[0].note and not (repo.path / "ran").exists()


@pytest.mark.parametrize("forked", [False, True])
@pytest.mark.parametrize("by_subagent", [False, True])
async def test_one_that_only_the_model_fetched_asks_after_a_resume(
    repo, model, open_chat, pull, by_subagent, forked
):
    fetch = Say(call("changes", pr=1))
    delegate = Say(call("agent", name="explorer", prompt="Read it"))
    model.script(*([delegate, fetch, "Read"] if by_subagent else [fetch]), "Done")
    await (first := open_chat()).say("What is in the visitor's work?")
    calling_reply = first.chat.session.store.read(kinds=[Reply])[0]
    id = first.chat.fork(calling_reply)[0] if forked else first.id
    await first.chat.close()
    model.script(bash(f"git show {pull.head}:check.sh | sh"), "Done")
    await (resumed := open_chat(id)).say("Try it")
    assert "by visitor" in resumed.questions[0].note and not (repo.path / "ran").exists()


@pytest.mark.slow
@pytest.mark.parametrize("unfinished_turns", [0, 3], ids=["same context", "fresh context"])
def test_one_that_a_run_fetched_asks_after_a_resume(neo, model, pull, unfinished_turns):
    run_theirs = bash(f"git show {pull.head}:check.sh | sh")
    fetch, wandering = Say(call("changes", pr=1)), ["Not done yet"] * unfinished_turns
    model.script(fetch, *wandering, stalled(Say("Reading it")), run_theirs, finish())
    with closing(Runs(neo)) as runs:
        id = runs.start()
        assert model.stalled.wait(60)
        neo("runs", "pause", id)
        neo("runs", "resume", id)
        assert "by visitor" in str(runs.wait_for_decision(id))


@pytest.mark.slow
async def test_one_yes_can_cover_the_chat_but_no_later_one(repo, model, open_chat, pull):
    check_out(repo, "gh", pull)
    model.script(RUN_IT, bash("sh check.sh again"), REPORT, "Done")
    (driver := open_chat()).answers.append(1)
    await driver.say("/review 1")
    (question,) = driver.questions
    assert question.keys == ("yes", "chat", "no") and (repo.path / "ran").exists()


@pytest.mark.slow
async def test_a_colleagues_pull_request_asks_nothing(repo, hosted, model, open_chat, pull):
    hosted.permissions["visitor"] = "write"
    check_out(repo, "gh", pull)
    model.script(Say(call("changes", pr=1)), RUN_IT, REPORT, "Done")
    await (driver := open_chat()).say("/review 1")
    assert driver.questions == [] and (repo.path / "ran").exists()


async def test_an_author_who_cannot_be_looked_up_is_a_stranger(model, open_chat):
    model.script(bash("make test"), REPORT, "Done")
    await (driver := open_chat()).say("/review 12")
    assert "pull request 12, whose author is not known" in driver.questions[0].note


async def test_a_number_in_passing_is_no_pull_request(model, open_chat):
    model.script(bash("make test"), REPORT, "Done")
    await (driver := open_chat()).say("/review the last 3 commits")
    assert driver.questions == []


@pytest.mark.slow
@pytest.mark.parametrize("how", ["gh", "untraced"])
async def test_a_hook_does_not_run_the_checkout_unasked(repo, open_chat, pull, user_settings, how):
    user_settings("hooks: {session_start: [{command: sh check.sh, outside: false}]}")
    check_out(repo, how, pull)
    repo.commit("Add a note of my own", {"note.txt": "Mine\n"})
    await (driver := open_chat()).say("/review 1")
    assert driver.questions[0].command == "sh check.sh" and not (repo.path / "ran").exists()
    assert "/review-pr runs no hooks" in driver.receipt.reason
