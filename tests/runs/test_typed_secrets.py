"""A secret in a run's goal or in a nudge is neither sent nor stored."""

import json

from harness.runs import bash, finish, stalled
from neo_tui.runs.control import nudge
from neo_tui.store.database import database_path

TOKEN = "ghp_" + "Zx81KqW3nB7vT0sLm5" + "Hd9YcE2uRa6PjF4gVo"


def test_a_goal_and_a_nudge_are_masked(runs, model):
    model.script(stalled(bash("true")), finish())
    id = runs.start(goal=f"Deploy with {TOKEN}")
    assert model.stalled.wait(60)
    nudge(runs.db, id, f"Or else try {TOKEN}")
    model.release.set()
    assert runs.wait(id).status == "completed"
    stored = b"".join(path.read_bytes() for path in database_path().parent.glob("neo.db*"))
    sent = json.dumps(model.requests)
    assert TOKEN not in sent and TOKEN.encode() not in stored
    assert "Deploy with [masked:" in sent and "Or else try [masked:" in sent
