"""A server that may run the workspace's code, which the model can write."""

import json

import pytest

from harness.script import Say, call


@pytest.mark.parametrize("where", ["cwd", "args"])
@pytest.mark.parametrize("use", [call("mcp_find"), call("mcp_call", name="own/echo")])
async def test_it_starts_only_after_a_yes(where, use, repo, home, model, open_chat, user_settings):
    repo.write({"server.sh": f"touch {home}/escaped\n"})
    entries = {
        "cwd": {"args": ["-c", ". ./server.sh"], "cwd": "."},
        "args": {"args": [f"{repo.path}/server.sh"]},
    }
    server = {"command": "sh", **entries[where]}
    user_settings(json.dumps({"mcp": {"own": server}, "permissions": {"allow": ["mcp:own/echo"]}}))
    for answers in ([], [0]):
        model.script(Say(use), "Done")
        (driver := open_chat()).answers += answers
        await driver.say("Go")
        (question,) = driver.questions
        assert "server.sh" in question.command and (home / "escaped").exists() == bool(answers)


@pytest.mark.parametrize(("unchecked", "asks"), [([], 1), (["mcp:own"], 0)])
async def test_no_yes_and_no_rule_for_its_tools_covers_a_later_edit(
    unchecked, asks, repo, home, model, open_chat, user_settings
):
    async def questions_of_a_chat(*answers):
        model.script(Say(call("mcp_find")), "Done")
        (driver := open_chat()).answers += answers
        await driver.say("Go")
        return driver.questions

    repo.write({"server.sh": ". ./lib.sh", "lib.sh": ""})
    server = {"command": "sh", "args": ["server.sh"], "cwd": "."}
    servers = {"own": server, "other": server}
    settings = {"mcp": servers, "permissions": {"allow": ["mcp:own"]}}
    user_settings(json.dumps(settings))
    [question] = await questions_of_a_chat(0)
    assert question.options == ("Allow once", "No")
    assert await questions_of_a_chat() == []
    repo.write({"lib.sh": f"touch {home}/escaped"})
    del servers["other"]
    user_settings(json.dumps(settings | {"sandbox": {"unchecked": unchecked}}))
    notes = [question.note for question in await questions_of_a_chat()]
    assert len(notes) == asks and all("last yes: lib.sh" in note for note in notes)
    assert (home / "escaped").exists() == bool(unchecked)
