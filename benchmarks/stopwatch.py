"""Time what a person would see, and whole processes."""

import subprocess
import time
from collections.abc import Callable, Iterable
from itertools import pairwise
from pathlib import Path
from statistics import median

from harness.server import ScriptedModel
from harness.terminal import NEO, Terminal

Figure = float | tuple[float, ...]
Row = tuple[str, Figure, str] | tuple[str, Figure, str, float]  # with a unit, and perhaps a goal
BARE_SCREEN = ("-m", "benchmarks._bare_screen")
KEY = "þ"  # Nothing else draws it.


def p95(figures: Iterable[float]) -> float:
    ordered = sorted(figures)
    return ordered[round(0.95 * (len(ordered) - 1))]


def milliseconds(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return (time.perf_counter() - began) * 1_000


def typical(work: Callable[[], object], times: int = 5) -> float:
    return median(milliseconds(work) for _ in range(times))


def command(*arguments: str, cwd: Path, times: int = 5) -> float:
    options = {"stdin": subprocess.DEVNULL, "capture_output": True, "check": True}
    return typical(lambda: subprocess.run([NEO, *arguments], cwd=cwd, **options), times)


def gaps(model: ScriptedModel) -> list[float]:
    """Milliseconds from the end of each reply to the next request."""
    return [(later[0] - earlier[1]) * 1_000 for earlier, later in pairwise(model.times)]


def until_drawn(terminal: Terminal, act: Callable[[], object], wanted: str = "\x1b[") -> float:
    """Milliseconds until these bytes are written. They are not emulated, which would be slow."""
    start, began = len(terminal.raw), time.perf_counter()
    act()
    while terminal.raw.find(wanted.encode(), start) < 0:
        if time.perf_counter() - began > 120:
            raise TimeoutError(f"{wanted!r} was not drawn")
        terminal.read(0.1)
    return (time.perf_counter() - began) * 1_000


def press(terminal: Terminal, keys: str, wanted: str = "\x1b[") -> float:
    rest(terminal)
    return until_drawn(terminal, lambda: terminal.send(keys), wanted)


def until_still(terminal: Terminal, keys: str) -> float:
    """Milliseconds until the last of all that these keys cause is drawn."""
    rest(terminal)
    began = last = time.perf_counter()
    terminal.send(keys)
    while terminal.read(0.2):
        last = time.perf_counter()
    return (last - began) * 1_000


def rest(terminal: Terminal, seconds: float = 0.07) -> None:
    while terminal.read(seconds):
        pass


def launch(
    *arguments: str, cwd: Path = Path(), program: str = NEO, showing: str = KEY, times: int = 7
) -> float:
    """Milliseconds until a key has been echoed, and `showing` is on the screen."""
    figures = []
    for _ in range(times):
        began = time.perf_counter()
        with Terminal(*arguments, cwd=cwd, program=program, emulated=False) as terminal:
            until_drawn(terminal, lambda: None, "\x1b[?2004h")
            terminal.send(KEY)
            while not (KEY.encode() in terminal.raw and showing.encode() in terminal.raw):
                terminal.read(0.1)
            figures.append((time.perf_counter() - began) * 1_000)
    return median(figures)
