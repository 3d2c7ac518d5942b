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
    for answers in ([], [1]):
        model.script(Say(use), "Done")
        (driver := open_chat()).answers += answers
        await driver.say("Go")
        (question,) = driver.questions
        assert "server.sh" in question.command and (home / "escaped").exists() == bool(answers)
