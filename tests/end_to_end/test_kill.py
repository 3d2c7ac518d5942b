"""`kill -9` at seeded random moments of a turn that uses tools."""

import json
import random
import subprocess
import time
from contextlib import closing

import pytest

from harness.rules import extends
from harness.script import Say, Think, call
from harness.terminal import NEO
from neo_tui.session.entries import entry_kind
from neo_tui.session.store import read_entries
from neo_tui.store.database import connect

REPLIES = 4
EVENTS = 45  # a little more than a whole turn prints
MESSAGES = ("prompt", "reply", "result")


def work(request):
    said = 0
    for message in request["messages"]:
        said = (
            0
            if message["content"][-1].get("text") == "work"
            else said + (message["role"] == "assistant")
        )
    if said == REPLIES or request["messages"][-1]["content"][-1].get("text") == "resume":
        return Say("Done.")
    reads = call("read_file", path="README.md"), call("glob", pattern="*.md")
    return Say(
        Think("Next."), "Working.", *reads, call("bash", command="echo x >> log"), pace=0.0005
    )


@pytest.mark.parametrize(
    ("seed", "rounds"),
    [
        (0, 3),
        pytest.param(21, 3, marks=pytest.mark.fresh),
        *(pytest.param(seed, 10, marks=pytest.mark.slow) for seed in range(1, 21)),
    ],
)
def test_a_killed_turn_resumes_with_every_completed_message(repo, model, neo, seed, rounds):
    chance = random.Random(seed)
    model.otherwise = work
    for _ in range(rounds):
        command = [NEO, "--yolo", "-p", "work", "--stream-json"]
        with subprocess.Popen(
            command, cwd=repo.path, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE
        ) as killed:
            lines = [killed.stdout.readline() for _ in range(chance.randint(1, EVENTS))]
            time.sleep(chance.uniform(0, 0.004))
            killed.kill()
            lines += killed.stdout.readlines()
        events = [json.loads(line) for line in lines if line.endswith(b"\n")]
        shown = [event["type"] for event in events if event["type"] in MESSAGES]

        resumed = json.loads(neo("-p", "resume", "--continue", "--json").stdout)

        assert (resumed["error"], model.problems, model.stale) == (None, [], 0)
        assert all(extends(request, model.requests[-1]) for request in model.requests[:-1])
        with closing(connect()) as db:
            saved = [entry_kind(each.entry) for each in read_entries(db, resumed["session_id"])]
        assert [kind for kind in saved if kind in MESSAGES][: len(shown)] == shown
        model.requests.clear()
