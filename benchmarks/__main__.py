"""`make bench`: run the benchmarks, or those that are named, and print one table."""

import os
import platform
import sys
import tempfile
from importlib import import_module

NAMES = ("shell", "sessions", "viewer", "sandbox", "checkpoints", "runs", "memory")


def main() -> None:
    print("| Row | Figure |\n|---|--:|")
    for name in sys.argv[1:] or NAMES:
        with tempfile.TemporaryDirectory(prefix="neo-bench-") as home:
            os.environ["NEO_HOME"] = home
            for row, figure, unit in import_module(f"benchmarks.{name}").rows():
                shown = f"{figure:.0f}" if figure >= 100 else f"{figure:.3g}"
                print(f"| {row} | {shown} {unit} |", flush=True)
    print(f"\n{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}")


main()
