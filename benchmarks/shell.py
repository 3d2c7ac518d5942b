"""Starting, streaming and calling tools, through each front end."""

import os
import tempfile
import time
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from statistics import median

import psutil

from benchmarks.inputs import WORDS, chance, markdown, repository
from benchmarks.stopwatch import (
    KEY,
    Row,
    command,
    launch,
    milliseconds,
    p95,
    press,
    rest,
    until_drawn,
)
from harness.script import Say, call
from harness.server import ScriptedModel
from harness.terminal import Terminal
from neo_tui.chat.fuzzy import PathFinder
from neo_tui.repo.files import list_files

LAST = "FINISHED"


def rows() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder, ScriptedModel(lambda _: Say(LAST)) as model:
        os.environ["ANTHROPIC_BASE_URL"] = model.url
        small, large = (repository(Path(folder, str(n)), n).path for n in (100, 100_000))
        os.sync()  # Or the first rows would be timed while all those files are written out.
        yield "`neo --help`", command("--help", cwd=small), "ms"
        yield "`neo -p`, one short reply", command("-p", "hi", cwd=small), "ms"
        yield "`neo -p`, the same in 100,000 files", command("-p", "hi", cwd=large), "ms"
        ready = launch(cwd=small)
        yield "ready: launch to an echoed key", ready, "ms"
        yield "ready in 100,000 files, against that", launch(cwd=large) / ready, "×"
        yield "ready, `--plain`", launch("--plain", cwd=small), "ms"
        finder = PathFinder(paths := list_files(large))
        names = [chance.choice(paths).rpartition("/")[2] for _ in range(10)] + [
            f"{w}zq" for w in WORDS[:5]
        ]
        keys = (
            milliseconds(lambda q=name[:end]: finder.find(q, 30))
            for name in names
            for end in range(1, 9)
        )
        yield "`@` picker, 100,000 files: a key, p95", p95(keys), "ms"
        for name, flags in (("screen", []), ("`--plain`", ["--plain"])):
            yield from ((f"{name}: {row}", *rest) for row, *rest in _talking(model, small, flags))


def _talking(model: ScriptedModel, root: Path, flags: list[str]) -> Iterator[Row]:
    def text(size: int) -> str:
        sections = iter(markdown, None)
        return "".join(next(sections) for _ in range(size // 850)) + LAST

    with Terminal(*flags, cwd=root, size=(120, 40), emulated=False) as terminal:
        process = psutil.Process(terminal.process.pid)
        rest(terminal, 2)
        press(terminal, "hi\r", LAST)
        rest(terminal, 1)
        yield "memory when idle", process.memory_full_info().pss / 2**20, "MB"

        model.script(Say(text(16_000), piece=4, pace=1 / 400))
        before, echoes = sum(process.cpu_times()[:2]), []
        terminal.send("stream\r")
        for _ in range(70):
            time.sleep(chance.uniform(0.07, 0.13))
            terminal.read(0)
            echoes.append(until_drawn(terminal, lambda: terminal.send(KEY), KEY))
        until_drawn(terminal, lambda: None, LAST)
        yield "CPU for 10 s at 400 deltas a second", sum(process.cpu_times()[:2]) - before, "s"
        yield "key echo meanwhile, p95", p95(echoes), "ms"

        rest(terminal, 1)
        model.script(Say(text(40_000).replace(LAST, "FLOODED"), piece=4))
        yield "10,000 deltas shown", press(terminal, "\r", "FLOODED"), "ms"

        reads = (
            Say(markdown(), call("read_file", path="README.md", offset=1, limit=n), piece=256)
            for n in range(1, 301)
        )
        model.script(*reads, "LOOPED")
        press(terminal, "loop\r", "LOOPED")
        gaps = [(later[0] - earlier[1]) * 1_000 for earlier, later in pairwise(model.times[-300:])]
        yield "a tool's round, reply to next request", median(gaps[:30]), "ms"
        yield "the same after 300 rounds", median(gaps[-30:]), "ms"
