"""The same run here and on a node: its dispatch, its tool calls, and its worker's memory.

The cluster is on this machine, so no figure has a network in it.
"""

import os
import subprocess
import tempfile
import time
from collections.abc import Iterable
from contextlib import closing
from itertools import pairwise
from pathlib import Path
from statistics import median
from unittest.mock import patch

import psutil

from benchmarks.stopwatch import Row
from harness.cluster import ENVIRONMENT, Cluster
from harness.repos import Repo
from harness.runs import Runs, bash, eventually
from harness.script import Say, call
from harness.server import ScriptedModel
from harness.terminal import NEO
from neo_tui.config.paths import config_dir
from neo_tui.runs import control
from neo_tui.runs.spawn import lock_run

FILES = 2_000
CALLS = 20
TOOLS = {
    "read_file": lambda n: Say(call("read_file", path=f"part_0/file_{n}.py")),
    "edit_file": lambda n: Say(
        call("edit_file", path=f"part_0/file_{n}.py", old_string="value", new_string="other")
    ),
    "bash": lambda n: bash(f"echo {n} > /dev/null"),
}


def rows() -> Iterable[Row]:
    with tempfile.TemporaryDirectory() as scratch, ScriptedModel() as model, Cluster() as cluster:
        cluster.add("node")
        repo = Repo.create(Path(scratch, "project"))
        repo.commit("Start", {f"part_{n // 50}/file_{n}.py": f"value {n}\n" for n in range(FILES)})
        (config_dir() / "config.yaml").write_text(cluster.settings())
        provider = {"ANTHROPIC_BASE_URL": model.url, "ANTHROPIC_API_KEY": "sk-ant-scripted"}

        def neo(*arguments: str) -> subprocess.CompletedProcess[str]:
            return subprocess.run([NEO, *arguments], cwd=repo.path, capture_output=True, text=True)

        with patch.dict(os.environ, ENVIRONMENT | provider), closing(Runs(neo)) as runs:
            local, remote = (_measure(runs, model, on) for on in ("local", "cluster"))
    for (name, here, unit), (_, there, _) in zip(local, remote, strict=True):
        yield f"run, local: {name}", here, unit
        yield f"run, on a node: {name}", there, unit


def _measure(runs: Runs, model: ScriptedModel, on: str) -> list[Row]:
    calls = [make(number) for make in TOOLS.values() for number in range(CALLS)]
    model.script(*calls, bash("true", needs=["outside"]))
    model.times.clear()
    began = time.monotonic()
    id = runs.start("--on", on)
    dispatched = time.monotonic()
    eventually(lambda: len(model.times) > len(calls))
    runs.wait_for_decision(id)
    memory = psutil.Process(runs.get(id).pid).memory_full_info().uss
    control.cancel(runs.db, id)
    lock_run(id).close()  # Its worker tidies the node up before it ends.
    gaps = [(came - ended) * 1_000 for (_, ended), (came, _) in pairwise(model.times)]
    return [
        ("dispatch, whole process", (dispatched - began) * 1_000, "ms"),
        (f"dispatch to the first request, {FILES:,} files", model.times[0][0] - began, "s"),
        *(
            (f"{name}, from a reply to the next request", median(gaps[n * CALLS :][:CALLS]), "ms")
            for n, name in enumerate(TOOLS)
        ),
        ("memory of its own at home, while it waits", memory / 2**20, "MB"),
    ]
