"""What a pipeline costs beyond its steps: listing, dispatch, each step, and waiting."""

import os
import tempfile
import time
from collections.abc import Iterable
from contextlib import closing
from pathlib import Path

import psutil

from benchmarks.stopwatch import Row, command, milliseconds
from harness.repos import Repo
from harness.runs import eventually
from neo_tui import api
from neo_tui.runs import control
from neo_tui.store.database import connect

COMMANDS = 5
IDLE_SECONDS = 4


def rows() -> Iterable[Row]:
    with tempfile.TemporaryDirectory() as scratch, closing(connect()) as db:
        repo = Repo.create(Path(scratch, "project"))
        repo.commit("Start", {"README.md": "# Project\n"})
        yield "neo pipelines, the built-in ones", command("pipelines", cwd=repo.path), "ms"

        _define("commands", [f"s{n}: {{run: 'true'}}" for n in range(COMMANDS)])
        took = milliseconds(lambda: _through(api.Order("commands", "Measure"), repo))
        yield "pipeline: each command step, with its clone", took / COMMANDS, "ms"

        skipped = [f"s{n}: {{run: 'true', when: not goal}}" for n in range(199)]
        _define("long", [*skipped, "ask: {approval: Go on}"])
        began = time.perf_counter()
        id = api.dispatch(api.Order("long", "Measure"), repo.path).id
        eventually(api.pending)
        yield "pipeline: dispatch to its 200th step", (time.perf_counter() - began) * 1_000, "ms"

        eventually(lambda: api.get(id).status == "waiting")
        worker = psutil.Process(api.get(id).pid)
        worker.cpu_percent()
        time.sleep(IDLE_SECONDS)
        yield "pipeline: CPU while it waits", worker.cpu_percent(), "%"
        yield "pipeline: PSS while it waits", worker.memory_full_info().pss / 2**20, "MB"
        control.cancel(db, id)


def _through(order: api.Order, repo: Repo) -> None:
    run = api.wait(api.dispatch(order, repo.path).id)
    assert run.status == "completed", run.error


def _define(name: str, steps: list[str]) -> None:
    (folder := Path(os.environ["NEO_HOME"], "pipelines")).mkdir(parents=True, exist_ok=True)
    (folder / f"{name}.yml").write_text("steps:\n" + "".join(f"  {step}\n" for step in steps))
