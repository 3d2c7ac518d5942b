import json

import pytest


@pytest.fixture
def memory(neo):
    def run(*arguments):
        ran = neo("memory", *arguments, "--json")
        assert ran.returncode == 0, ran.stderr
        return json.loads(ran.stdout)

    return run


def test_a_note_is_written_changed_promoted_and_forgotten(neo, memory):
    flags = "--type task --scope user --severity WARNING --category ci --tags A,b --source ticket"
    note = memory("write", "Upgrade redis", *flags.split(), "--expires", "7d")
    id = note["id"]
    wanted = {"type": "task", "scope": "user", "content": "Upgrade redis", "author": "user"}
    wanted |= {"severity": "warning", "tags": ["a", "b"], "outcome": "pending", "source": "ticket"}
    assert note.items() >= wanted.items() and note["expires_at"] > note["created_at"]
    memory("write", "Old redis", "--expires", "2020-01-01")
    assert memory("update", id[:6], "--outcome", "done")["outcome"] == "done"
    assert memory("promote", id)["promoted"] is True
    assert memory("search", "redis") == memory() == memory("list", "--tags", "B", "--playbook")
    assert [each["id"] for each in memory()] == [id]
    assert memory("list", "--type", "fact") == memory("search", "redis", "--scope", "repo") == []
    assert len(memory("list", "--expired")) == 2
    assert "user changed outcome. It was: pending" in neo("memory", "show", id).stdout
    assert memory("stats").items() >= {"total": 1, "playbook": 1, "expired": 1}.items()
    memory("forget", id)
    assert memory() == []


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["write", " "], "needs some text"),
        (["write", "x" * 2_001], "at most 2,000"),
        (["write", "x", "--type", "focus"], "must expire"),
        (["write", "x", "--outcome", "done"], "Only a task"),
        (["write", "x", "--expires", "9" * 30 + "d"], "not an expiry"),
        (["write", "x", "--expires", "2031-13-01"], "not an expiry"),
        (["update", "abc"], "new text"),
        (["forget", "abc"], "neo memory list"),
    ],
)
def test_a_mistake_gets_one_message(neo, arguments, message):
    ran = neo("memory", *arguments)
    assert ran.returncode == 2 and message in ran.stderr and "Traceback" not in ran.stderr
