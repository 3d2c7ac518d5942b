"""Starting, streaming and calling tools, through each front end."""

import subprocess
import sys
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from statistics import median

import psutil

from benchmarks.inputs import WORDS, chance, markdown, scripted_model, shared_repository
from benchmarks.stopwatch import (
    KEY,
    Row,
    command,
    gaps,
    launch,
    milliseconds,
    p95,
    press,
    rest,
    typical,
    until_drawn,
)
from harness.script import Say, call
from harness.server import ScriptedModel
from harness.terminal import Terminal
from neo_tui.chat.pickers import FuzzyPathFinder
from neo_tui.repo.files import list_files

LAST = "FINISHED"
ROUNDS = 300
SIZES = "100; 100,000 files"


def rows() -> Iterator[Row]:
    small, large = roots = [shared_repository(files).path for files in (100, 100_000)]
    with scripted_model(LAST) as model:
        pairs = [[launch(cwd=root, times=1) for root in roots] for _ in range(9)]
        ready = [median(times) for times in zip(*pairs, strict=True)]
        yield "launch to an echoed key", ready[0], "ms"
        yield "the same in 100,000 files, against that", ready[1] / ready[0], "×", 1.05
        plain = tuple(launch("--plain", cwd=root, times=5) for root in roots)
        yield f"`--plain`: launch to an echoed key, {SIZES}", plain, "ms"
        turns = tuple(command("-p", "hi", cwd=root) for root in roots)
        yield f"`-p`: one short reply, {SIZES}", turns, "ms"
        yield "floor: the SDK alone, one short reply", typical(partial(_bare_sdk, 1)), "ms"
        yield f"`@` picker: a key, p95, {SIZES}", (_finding(small), _finding(large)), "ms", 16
        for name, flags in (("screen", []), ("`--plain`", ["--plain"])):
            yield from ((f"{name}: {row}", *rest) for row, *rest in _talking(model, small, flags))
        for flags in ("-p", "--stream-json -p"):
            model.script(_flood(10_000, LAST), *_reads(LAST))
            took = command(*flags.split(), "go", cwd=small, times=1)
            yield f"`{flags}`: 10,000 deltas, whole process", took, "ms"
            command(*flags.split(), "go", cwd=small, times=1)
            yield from ((f"`{flags}`: {row}", *rest) for row, *rest in _rounds(model))
        yield from _floors(model)


def _finding(root: Path) -> float:
    finder = FuzzyPathFinder(paths := list_files(root))
    names = [chance.choice(paths).rpartition("/")[2] for _ in range(10)]
    names += [f"{word}zq" for word in WORDS[:5]]
    typed = (name[:end] for name in names for end in range(1, 9))
    return p95(milliseconds(partial(finder.find, query, 30)) for query in typed)


def _talking(model: ScriptedModel, root: Path, flags: list[str]) -> Iterator[Row]:
    with Terminal(*flags, cwd=root, size=(120, 40), emulated=False) as terminal:
        process = psutil.Process(terminal.process.pid)
        rest(terminal, 2)
        press(terminal, "hi\r", LAST)
        rest(terminal, 1)
        yield "memory when idle", process.memory_full_info().pss / 2**20, "MB"

        model.script(_flood(4_000, "STREAMED", pace=1 / 400))
        before, echoes = sum(process.cpu_times()[:2]), []
        written = len(terminal.raw)
        terminal.send("stream\r")
        for _ in range(70):
            time.sleep(chance.uniform(0.07, 0.13))
            terminal.read(0)
            echoes.append(until_drawn(terminal, lambda: terminal.send(KEY), KEY))
        terminal.wait_for(lambda: b"STREAMED" in terminal.raw[-50_000:], 120)
        yield "CPU for 10 s at 400 deltas a second", sum(process.cpu_times()[:2]) - before, "s"
        yield "written to the terminal meanwhile", (len(terminal.raw) - written) / 1_000, "KB"
        yield "key echo meanwhile, p95", p95(echoes), "ms"

        def shown(deltas: int) -> float:
            rest(terminal, 0.5)
            model.script(_flood(deltas, last := f"AFTER{deltas}"))
            return press(terminal, "go\r", last)

        yield "1,000; 10,000 deltas shown", (shown(1_000), shown(10_000)), "ms"
        model.script(*_reads("LOOPED"))
        press(terminal, "loop\r", "LOOPED")
        rest(terminal, 0.2)
        yield from _rounds(model)


def _floors(model: ScriptedModel) -> Iterator[Row]:
    model.script(*_reads(LAST), _flood(10_000, LAST), LAST)
    _bare_sdk(ROUNDS + 3)
    yield "floor: the SDK alone, reply to next request", median(gaps(model)[-ROUNDS:]), "ms"
    (asked, _), (asked_again, _) = model.times[-2:]
    yield "floor: the SDK alone, 10,000 deltas read", (asked_again - asked) * 1_000, "ms"


def _rounds(model: ScriptedModel) -> Iterator[Row]:
    between = gaps(model)[-ROUNDS:]
    model.requests.clear()
    figures = median(between[:30]), median(between[-30:])
    yield f"reply to next request, after 30; {ROUNDS} rounds", figures, "ms"


def _flood(deltas: int, last: str, pace: float = 0) -> Say:
    text = ""
    while len(text) < deltas * 4:
        text += markdown()
    return Say(f"{text}{last}", piece=4, pace=pace)


def _reads(last: str) -> list[Say | str]:
    calls = (call("read_file", path="README.md", limit=n + 1) for n in range(ROUNDS))
    return [*(Say(markdown(), each, piece=256) for each in calls), last]


def _bare_sdk(times: int) -> None:
    subprocess.run([sys.executable, "-m", "benchmarks._bare_sdk", str(times)], check=True)
