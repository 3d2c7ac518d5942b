"""Inputs on which agent shells are known to fail, each through a whole chat."""

import json
import os
import time

import pytest

from harness.rules import extends
from harness.script import Call, Say, call
from neo_tui.config.errors import ConfigError
from neo_tui.config.layers import load_config
from neo_tui.config.paths import Project
from neo_tui.tui.render.markdown import Markdown
from neo_tui.tui.render.palette import DARK


async def test_output_that_is_not_unicode_does_not_brick_the_session(repo, model, open_chat):
    (repo.path / os.fsdecode(b"caf\xe9.txt")).write_bytes(b"\xed\xa0\x80 half a pair\n")
    looks = call("glob", pattern="*.txt"), call("grep", pattern="half"), call("changes")
    model.script(Say(*looks, call("bash", command="ls; cat *.txt")), "Seen", "Again")
    driver = open_chat(yolo=True)
    await driver.say("look")
    assert ["caf" in text for text in model.sent] == [True] * 4
    await driver.chat.close()
    await open_chat(driver.id).say("and again")
    assert extends(*model.requests[1:])


@pytest.mark.parametrize(
    "value", ["NaN", "9" * 30, '"a\\u0000b"', "[" * 5_000 + "]" * 5_000], ids=len
)
async def test_outlandish_arguments_do_not_brick_the_session(model, open_chat, value):
    model.script(Say(Call("read_file", f'{{"path": {value}}}'), piece=1_000))
    model.otherwise = lambda request: Say("Fine")
    driver = open_chat()
    await driver.say("one")
    await driver.chat.close()
    resumed = open_chat(driver.id)
    await resumed.say("two")
    assert resumed.receipt.outcome == "completed"


async def test_a_session_a_year_old_is_listed_found_and_resumed(model, open_chat, neo):
    model.script("Quinces ripen late", "Still here")
    driver = open_chat()
    await driver.say("hello")
    db, then = driver.chat.runtime.db, time.time() - 400 * 86_400
    db.execute("UPDATE sessions SET created_at = ?1, updated_at = ?1", (then,))
    db.execute("UPDATE entries SET created_at = ?", (then,))
    await driver.chat.close()
    assert "1y ago" in neo("sessions").stdout
    assert driver.id in neo("sessions", "search", "quinces").stdout
    await open_chat(driver.id).say("more")
    assert extends(*model.requests)


async def test_a_subagent_cannot_start_another_even_if_its_file_says_so(repo, model, open_chat):
    repo.write({".neo/agents/boss.yml": "description: Delegates\nprompt: Go\ntools: [agent, glob]"})
    delegate = Say(call("agent", name="boss", prompt="Delegate"))
    model.script(delegate, delegate, "I could not", "Done")
    await open_chat().say("go")
    assert "There is no tool 'agent'" in json.dumps(model.requests[2])


@pytest.mark.parametrize("encoding", ["utf-16", "latin-1"])
async def test_instructions_in_another_encoding_are_named_and_not_garbled(
    repo, model, open_chat, encoding
):
    repo.write({"AGENTS.md": "The café uses tabs.".encode(encoding)})
    model.script("Hi")
    driver = open_chat()
    await driver.say("hi")
    assert "AGENTS.md is not loaded: it is not UTF-8 text" in driver.alerts[0]
    assert "<instructions" not in json.dumps(model.requests)


def test_a_40_kb_code_fence_streams_whole():
    code = [f"total_{number} = price * {number}" for number in range(1_700)]
    source, document = "```python\n" + "\n".join(code) + "\n```\n", Markdown()
    for start in range(0, len(source), 400):
        document.append(source[start : start + 400])
        document.lines(80, DARK)
    assert len(source) > 40_000
    assert [line.text for line in document.lines(80, DARK) if "price" in line.text] == code


def test_settings_under_a_name_that_is_not_read_stop_the_start(repo):
    repo.write({"neo.yml": "permissions: {deny: [rm]}"})
    with pytest.raises(ConfigError, match=r"Rename it to neo\.yaml"):
        load_config(Project.at(repo.path))


def test_settings_that_are_a_dead_link_stop_the_start(repo):
    (repo.path / "neo.yaml").symlink_to("../dotfiles/neo.yaml")
    with pytest.raises(ConfigError, match=r"neo\.yaml: No such file"):
        load_config(Project.at(repo.path))
