"""Memory, the voice and staleness, as chats and runs meet them."""

import json
import re
import time
from contextlib import closing
from pathlib import Path

import pytest

from harness.repos import Repo
from harness.runs import Runs, finish
from harness.script import Say, call
from neo_tui.config.paths import Project
from neo_tui.memory.writer import add_fact
from neo_tui.session.search import search

DOCS = Path(__file__).parents[2] / "docs/memory.md"


@pytest.mark.slow
def test_a_runs_note_reaches_the_next_run_unless_expired_or_foreign(neo, model, person, tmp_path):
    person.write(content="Redis expired", expires_at=time.time() - 1)
    add_fact(Project.at(Repo.create(tmp_path / "other").path), "Redis elsewhere")
    write = call("memory", action="write", text="Redis listens on 6390")
    model.script(Say(write), finish(), finish(), finish())
    with closing(Runs(neo)) as runs:
        first = runs.start_and_wait()
        runs.start_and_wait(goal="Cache the prices in Redis")
        runs.start_and_wait(goal="Paint the logo")
    relevant, irrelevant = map(json.dumps, model.requests[2:])
    assert "Redis listens on 6390" in relevant and f"developer agent, run {first.id}" in relevant
    assert "Redis expired" not in relevant and "Redis elsewhere" not in relevant
    assert "<memory>" not in irrelevant


async def test_notes_outlive_compaction_and_resume_but_match_no_search(model, open_chat, person):
    model.script("Hi", "Sure", "Summary", "Yes", "Still")
    await open_chat().say("redis")
    person.write(content="Redis needs a quokka")
    driver = open_chat()
    for typed in ("redis", "/compact", "go on"):
        await driver.say(typed)
    await driver.chat.close()
    await open_chat(driver.id).say("and on")
    assert [json.dumps(each).count("quokka") for each in model.requests] == [0, 1, 1, 1, 1]
    assert model.requests[0]["system"] == model.requests[1]["system"]
    assert search(person.db, "quokka") == []


async def test_the_tool_is_small_and_works_in_a_read_only_turn(model, open_chat):
    write = call("memory", action="write", text="Redis is slow", type="focus", expires="2d")
    model.script(Say(write), Say(call("memory", action="search", text="redis")), "Done")
    driver = open_chat()
    await driver.say("/plan a cache")
    assert "Redis is slow" in driver.results[1].text and not driver.questions
    assert (
        len(
            json.dumps(
                next(
                    it for it in driver.chat.session.context.header.tools if it["name"] == "memory"
                )
            )
        )
        <= 600
    )


@pytest.mark.parametrize("obeys_unasked", [False, True])
async def test_the_documented_hook_asks_for_a_search_before_the_first_scan(
    model, open_chat, user_settings, obeys_unasked
):
    user_settings(re.search(r"```yaml\n(.*?)```", DOCS.read_text(), re.DOTALL)[1])
    scan, look = Say(call("glob", pattern="*.md")), Say(call("memory", action="search", text="x"))
    model.script(*[scan] * (not obeys_unasked), look, Say(call("glob", pattern="*")), "Done")
    driver = open_chat()
    await driver.say("go")
    *refused, looked, scanned = driver.results
    assert ["Search memory first" in each.text for each in refused] == [True] * (not obeys_unasked)
    assert not looked.failed and "README.md" in scanned.text


@pytest.mark.parametrize(
    ("path", "what"),
    [
        ("{home}/neo/SOUL.md", "SOUL.md"),
        ("{repo}/AGENTS.md", "instructions"),
    ],
)
async def test_a_changed_file_makes_a_session_stale_and_reaches_only_the_next(
    home, repo, model, open_chat, path, what
):
    model.script("One", "Two", "Three")
    driver = open_chat()
    await driver.say("hello")
    assert driver.chat.turns.staleness() == ""
    path = Path(path.format(home=home, repo=repo.path))
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("---\ndescription: Talk like a buccaneer\n---\nArr")
    assert driver.chat.turns.staleness() == what
    await driver.chat.close()
    resumed = open_chat(driver.id)
    assert resumed.chat.turns.staleness() == what
    await resumed.say("again")
    fresh = open_chat()
    await fresh.say("hello")
    assert ["buccaneer" in json.dumps(each) for each in model.requests] == [False, False, True]
    path.write_text(path.read_text())
    assert fresh.chat.turns.staleness() == ""


@pytest.mark.parametrize(
    ("act", "stale"),
    [
        (lambda person, id: person.write(content="The logo is orange"), ""),
        (lambda person, id: person.write(content="Redis is new"), "memory"),
        (lambda person, id: person.write(content="Be brief", promoted=True), "memory"),
        (lambda person, id: person.update(id, content="Moved"), "memory"),
        (lambda person, id: person.forget(id), "memory"),
    ],
)
async def test_only_notes_that_it_would_load_make_a_session_stale(
    model, open_chat, person, act, stale
):
    note = person.write(content="Redis is old")
    model.script("Hi")
    driver = open_chat()
    await driver.say("redis")
    assert driver.chat.turns.staleness() == ""
    act(person, note.id)
    assert driver.chat.turns.staleness() == stale
    await driver.chat.close()
    assert open_chat(driver.id).chat.turns.staleness() == stale


async def test_a_sessions_own_notes_do_not_make_it_stale(model, open_chat):
    writes = [call("memory", action="write", text=f"Redis {word}") for word in ("one", "two")]
    model.script(Say(*writes), "Done")
    first = open_chat()
    await first.say("redis")
    assert first.chat.turns.staleness() == ""
    one, two = (re.search(r"\w{12}", each.text)[0] for each in first.results)
    update = call("memory", action="update", id=two, text="Redis three")
    model.script(Say(call("memory", action="forget", id=one), update), "Done")
    second = open_chat()
    await second.say("redis")
    assert [each.failed for each in second.results] == [False, False]
    assert (first.chat.turns.staleness(), second.chat.turns.staleness()) == ("memory", "")
