"""Drive background runs through the real command, and watch them through the real database."""

import json
import os
import signal
import subprocess
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

from harness.script import Say, call
from neo_tui.journal import entries as journal
from neo_tui.journal.decisions import Decision, list_decisions
from neo_tui.runs.spec import read_spec
from neo_tui.runs.store import LIVE, Run, find_run, list_runs
from neo_tui.store.database import connect
from neo_tui.supervisor import process
from neo_tui.supervisor.store import list_supervisors

T = TypeVar("T")


def eventually(condition: Callable[[], T], seconds: float = 60) -> T:
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError("the condition never held")
        time.sleep(0.02)
    return found


def finish(summary: str = "Done", status: str = "completed") -> Say:
    return Say(call("finish", status=status, summary=summary))


def finish_with_criteria(*criteria: str) -> Say:
    steps = [{"text": text, "status": "done"} for text in criteria]
    return Say(call("workflow", items=steps), *finish().blocks)


def bash(command: str, **more: Any) -> Say:
    return Say(call("bash", command=command, **more))


def stalled(say: Say) -> Say:
    """Make a reply pause until the model's `release` is set."""
    say.fault = "stall"
    return say


class Runs:
    """Start runs and wait for them. Closing it ends every worker and daemon that is left."""

    def __init__(self, neo: Callable[..., subprocess.CompletedProcess[str]]) -> None:
        self.neo, self.db = neo, connect()

    def start(self, *flags: str, agent: str = "developer", goal: str = "Add a greeting") -> str:
        started = self.neo("run", agent, "--prompt", goal, *flags)
        assert started.returncode == 0, started.stderr
        return started.stdout.strip()

    def start_and_wait(self, *flags: str, **options: str) -> Run:
        return self.wait(self.start(*flags, **options))

    def json(self, *arguments: str) -> Any:
        ran = self.neo(*arguments, "--json")
        assert ran.returncode == 0, ran.stderr
        return json.loads(ran.stdout)

    def get(self, id: str) -> Run:
        return find_run(self.db, id)

    def wait(self, id: str) -> Run:
        eventually(lambda: self.get(id).status not in LIVE)
        return self.get(id)

    def wait_for_decision(self, id: str) -> Decision:
        """Wait until the run needs a decision, and return it."""
        eventually(lambda: self.get(id).status not in ("queued", "running"))
        assert self.get(id).status == "waiting", self.get(id)
        return eventually(lambda: list_decisions(self.db, id, pending=True))[0]

    def types(self, id: str, type: str = "run") -> list[str]:
        return [entry.type for entry in journal.read(self.db, type, run_id=id)]

    def clone(self, id: str) -> Any:
        return read_spec(self.db, id).clone_folder

    def kill(self, id: str) -> Run:
        os.kill(eventually(lambda: self.get(id).pid), signal.SIGKILL)
        return self.wait(id)

    def close(self) -> None:
        for each in list_supervisors(self.db):
            process.stop(self.db, each.name)
        for run in list_runs(self.db, statuses=LIVE, steps=True):
            with suppress(ProcessLookupError):
                if run.pid:
                    os.kill(run.pid, signal.SIGKILL)
        self.db.close()
