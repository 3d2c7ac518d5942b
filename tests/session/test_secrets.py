import json
import re

import pytest

from harness.script import Say, call
from neo_tui.store.database import database_path

TOKEN = "ghp_" + "Zx81KqW3nB7vT0sLm5" + "Hd9YcE2uRa6PjF4gVo"
PASSWORD = "h7Qm2vXw9LpR4tZc"


@pytest.fixture
def nowhere(model, neo):
    def check(secret):
        stored = b"".join(path.read_bytes() for path in database_path().parent.glob("neo.db*"))
        (session,) = json.loads(neo("sessions", "--json").stdout)
        exported = neo("sessions", "export", session["id"], "--json").stdout
        assert secret not in json.dumps(model.requests) + exported and secret.encode() not in stored
        assert "[masked:" in json.dumps(model.requests)

    return check


@pytest.mark.parametrize(
    "reading",
    [
        call("read_file", path="test.log"),
        call("bash", command="cat test.log; exit 1"),
        call("changes"),
    ],
)
def test_a_token_in_tool_output_is_masked_everywhere(repo, model, neo, nowhere, reading):
    repo.write({"test.log": f"sent {TOKEN} to the server\n"})
    model.script(Say(reading), "Seen")
    neo("--yolo", "-p", "look")
    nowhere(TOKEN)


@pytest.mark.parametrize("typed", [["look at @.env"], ["!cat .env", "look"]])
async def test_what_the_person_attaches_or_runs_is_masked(repo, model, open_chat, nowhere, typed):
    repo.write({".env": f"DB_PASSWORD={PASSWORD}\n"})
    model.script("Seen")
    driver = open_chat()
    for line in typed:
        await driver.say(line)
    nowhere(PASSWORD)


def test_piped_input_and_instructions_are_masked(repo, model, neo, nowhere):
    repo.write({"AGENTS.md": f"Use {TOKEN}.", "api/AGENTS.md": f"Or {TOKEN}.", "api/a.py": ""})
    model.script(Say(call("read_file", path="api/a.py")), "Seen")
    neo("-p", "look", stdin=f"token={TOKEN}")
    nowhere(TOKEN)


@pytest.mark.parametrize("flags", [["--yolo"], ["--allow", "printenv"]])
def test_commands_inherit_no_secrets(model, neo, monkeypatch, flags):
    monkeypatch.setenv("DEPLOY_TOKEN", PASSWORD)
    monkeypatch.setenv("HARMLESS", "passed on")
    model.script(Say(call("bash", command="printenv")), "Seen")
    neo(*flags, "-p", "look")
    assert "HARMLESS=passed on" in model.sent[0]
    assert "DEPLOY_TOKEN" not in model.sent[0] and "ANTHROPIC_API_KEY" not in model.sent[0]


async def test_a_mask_is_never_written_and_the_rest_of_the_file_can_be_edited(
    repo, model, open_chat
):
    repo.write({"ci.py": f'TOKEN = "{TOKEN}"\nRETRIES = 1\n'})

    def rewrite(request):
        mask = re.search(r"\[masked:.*?\]", model.sent[0])[0]
        return Say(
            call("write_file", path="ci.py", content=f'TOKEN = "{mask}"\n'),
            call("bash", command=f"echo '{mask}' > ci.py"),
            call("edit_file", path="ci.py", old_string="RETRIES = 1", new_string="RETRIES = 2"),
        )

    model.script(Say(call("read_file", path="ci.py")), rewrite, "Done")
    driver = open_chat(yolo=True)
    await driver.say("go")
    assert [result.failed for result in driver.results[1:]] == [True, True, False]
    assert repo.read("ci.py") == f'TOKEN = "{TOKEN}"\nRETRIES = 2\n'
    assert TOKEN not in driver.results[-1].diff
