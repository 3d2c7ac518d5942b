"""Time the viewer from asking for a subject to its first frame, and from a key to the next."""

import asyncio
import os
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from textual.app import App, ComposeResult
from textual.geometry import Region

from benchmarks.inputs import repository
from benchmarks.stopwatch import Row, typical
from neo_tui.chat.review.subjects import ReviewSubject, branch_subject, file_subject
from neo_tui.repo.files import list_files
from neo_tui.tui.bridge import WorkerLoop
from neo_tui.tui.render.palette import DARK
from neo_tui.tui.viewer.content import ViewerContent
from neo_tui.tui.viewer.viewer import Viewer

ROUNDS = 5
SIZE = (120, 40)


def rows() -> Iterator[Row]:
    small, large = _subjects(1_000, 20), _subjects(100_000, 2_000)
    for name in small:
        (paint, key), (large_paint, large_key) = small[name], large[name]
        if name.startswith("floor"):
            yield name, (paint, large_paint), "ms"
        else:
            yield f"first paint, {name}", (paint, large_paint), "ms", 100
            yield f"a key, {name}", (key, large_key), "ms"


def _subjects(lines: int, files: int) -> dict[str, tuple[float, float]]:
    with tempfile.TemporaryDirectory() as scratch:
        repo = repository(Path(scratch), files)
        names = [name for name in list_files(repo.path) if name.startswith("services/")]
        repo.commit("Add a long file", {"long.py": _code(lines)})
        repo.git("checkout", "-qb", "feature")
        repo.write({name: b"changed = True\n" + (repo.path / name).read_bytes() for name in names})
        long = partial(file_subject, repo.path, "long.py")
        cases = {
            "a file of 1,000; 100,000 lines": (long, None, "step_0("),
            "the same at its end": (long, lines - 3, f"step_{lines // 4 - 1}("),
            "a diff of 20; 2,000 files": (partial(branch_subject, repo.path), None, "changed = T"),
        }
        figures = {}
        for name, case in cases.items():
            paints, keys = zip(*(asyncio.run(_measure(*case)) for _ in range(ROUNDS)), strict=True)
            figures[name] = statistics.median(paints), statistics.median(keys)
        floor = typical(
            partial(repo.git, "diff-index", "--patch", f"--output={os.devnull}", "main")
        )
        return figures | {"floor: git's own diff of 20; 2,000 files": (floor, 0)}


def _code(lines: int) -> str:
    return "".join(
        f'def step_{n}(amount: int) -> int:\n    """Add."""\n    return amount + {n}\n\n'
        for n in range(lines // 4)
    )


class _Host(App[None]):
    def __init__(self, viewer: Viewer) -> None:
        super().__init__()
        self.viewer = viewer

    def compose(self) -> ComposeResult:
        yield self.viewer


async def _measure(
    load: Callable[[], ReviewSubject], line: int | None, text: str
) -> tuple[float, float]:
    backstage = WorkerLoop()
    backstage.start()
    viewer = Viewer(DARK, backstage)
    async with _Host(viewer).run_test(size=SIZE):
        sheet = viewer.query_one(ViewerContent)

        def drawn() -> str:
            return "\n".join(row.text for row in sheet.render_lines(Region(0, 0, *sheet.size)))

        async def took(start: float, done: Callable[[], bool]) -> float:
            while not done():
                if time.perf_counter() - start > 30:
                    raise TimeoutError(f"The viewer is stuck at:\n{drawn()}")
                await asyncio.sleep(0.0005)  # Spinning would take the lock from its loader.
            return (time.perf_counter() - start) * 1000

        start = time.perf_counter()
        await viewer.show(load, line=line)
        paint = await took(start, lambda: text in drawn())
        before, start = drawn(), time.perf_counter()
        viewer.action_step(1)
        key = await took(start, lambda: drawn() != before)
    backstage.stop()
    return paint, key
