"""`make bench`: run each file here that has `rows`, or those that are named, and print one table.

A row is a name, a figure, a unit and perhaps a goal. Two figures are a small and a large input's.
"""

import os
import pkgutil
import platform
import sys
import tempfile
import time
import traceback
from importlib import import_module
from unittest.mock import patch

import benchmarks
from benchmarks.inputs import SEED
from benchmarks.stopwatch import BARE_SCREEN, Figure, launch

REFERENCE_MS = 140  # Goals in ms are set for a machine on which bare Textual is ready in this.
FIRST = ("shell", "tools", "sessions", "viewer", "sandbox", "checkpoints", "runs")


def main() -> int:
    found = [each.name for each in pkgutil.iter_modules(benchmarks.__path__)]
    names = [name for name in dict.fromkeys([*FIRST, *found]) if not name.startswith("_")]
    modules = {name: import_module(f"benchmarks.{name}") for name in names}
    runnable = [name for name in names if hasattr(modules[name], "rows")]
    if unknown := set(sys.argv[1:]) - set(runnable):
        sys.exit(f"There is no benchmark {min(unknown)}. There are: {', '.join(runnable)}.")

    began, failed = time.monotonic(), []
    print("| Row | Figure | Goal |\n|---|--:|--:|")
    for name in sys.argv[1:] or runnable:
        # Afresh for each, since a shared machine's speed drifts within minutes.
        bare = launch(*BARE_SCREEN, program=sys.executable)
        print(_line(f"**{name}**, with bare Textual ready in", bare, "ms"))
        with tempfile.TemporaryDirectory(prefix="neo-bench-") as home, patch.dict(os.environ):
            os.environ["NEO_HOME"], started = home, time.monotonic()
            try:
                for row in modules[name].rows():
                    print(_line(*row, scale=bare / REFERENCE_MS), flush=True)
            except Exception:
                traceback.print_exc()
                failed.append(name)
        print(f"{name} took {time.monotonic() - started:.0f} s", file=sys.stderr)
    machine = f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}"
    print(f"\n{machine}; `BENCH_SEED={SEED}`; {time.monotonic() - began:.0f} s in all.")
    if failed:
        print(f"Failed: {', '.join(failed)}.")
    return bool(failed)


def _line(row: str, figure: Figure, unit: str, goal: float = 0, scale: float = 1) -> str:
    figures = figure if isinstance(figure, tuple) else (figure,)
    goal *= scale if unit == "ms" else 1
    verdict = f"{_number(goal)} {unit}{', **missed**' * (max(figures) > goal)}" if goal else ""
    return f"| {row} | {'; '.join(map(_number, figures))} {unit} | {verdict} |"


def _number(figure: float) -> str:
    return f"{figure:,.0f}" if figure >= 10 else f"{figure:.3g}" if figure > 1 else f"{figure:.2g}"


sys.exit(main())
