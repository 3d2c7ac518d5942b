"""Time the viewer from asking for a subject to its first frame, and from a key to the next."""

import asyncio
import statistics
import tempfile
import time
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path

from textual.app import App, ComposeResult
from textual.geometry import Region

from harness.repos import Repo
from neo_tui.chat.review.subjects import Subject, branch_subject, file_subject
from neo_tui.tui.backstage import Backstage
from neo_tui.tui.render.palette import DARK
from neo_tui.tui.viewer.sheet import Sheet
from neo_tui.tui.viewer.viewer import Viewer

ROUNDS = 5
SIZE = (120, 40)


def rows() -> Iterable[tuple[str, float, str]]:
    with tempfile.TemporaryDirectory() as scratch:
        repo = Repo.create(Path(scratch))
        names = [f"part_{number // 20}/file_{number}.py" for number in range(2_000)]
        repo.commit("Start", {"long.py": _code(100_000), **dict.fromkeys(names, _code(100))})
        repo.git("checkout", "-qb", "feature")
        repo.write(dict.fromkeys(names, _code(100).replace("+ 7", "- 7")))
        long = partial(file_subject, repo.path, "long.py")
        cases = (
            ("a 100,000-line file", long, None, "step_0("),
            ("a 100,000-line file, at its end", long, 99_997, "step_24999("),
            ("a 2,000-file diff", partial(branch_subject, repo.path), None, "amount - 7"),
        )
        for name, *case in cases:
            paints, keys = zip(*(asyncio.run(_measure(*case)) for _ in range(ROUNDS)), strict=True)
            yield f"viewer: first paint, {name}", statistics.median(paints), "ms"
            yield f"viewer: slowest first paint of {ROUNDS}, {name}", max(paints), "ms"
            yield f"viewer: a key, {name}", statistics.median(keys), "ms"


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


async def _measure(load: Callable[[], Subject], line: int | None, text: str) -> tuple[float, float]:
    backstage = Backstage()
    backstage.start()
    viewer = Viewer(DARK, backstage)
    async with _Host(viewer).run_test(size=SIZE):
        sheet = viewer.query_one(Sheet)

        def drawn() -> str:
            return "\n".join(row.text for row in sheet.render_lines(Region(0, 0, *sheet.size)))

        async def took(start: float, done: Callable[[], bool]) -> float:
            while not done():
                if time.perf_counter() - start > 30:
                    raise TimeoutError(f"The viewer is stuck at:\n{drawn()}")
                await asyncio.sleep(0)
            return (time.perf_counter() - start) * 1000

        start = time.perf_counter()
        await viewer.show(load, line=line)
        paint = await took(start, lambda: text in drawn())
        before, start = drawn(), time.perf_counter()
        viewer.action_step(1)
        key = await took(start, lambda: drawn() != before)
    backstage.stop()
    return paint, key
