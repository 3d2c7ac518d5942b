"""What the sandbox adds to a command, in a small workspace and in a large one."""

import asyncio
import os
import statistics
import tempfile
import time
from collections.abc import Iterable
from pathlib import Path
from unittest.mock import patch

from harness.repos import Repo
from neo_tui.config.paths import Place
from neo_tui.safety.grant import Grant
from neo_tui.safety.sandbox.survey import SETTLED_NANOSECONDS
from neo_tui.tools.tool import Permit
from neo_tui.tools.workspace import Workspace

ROUNDS = 60
FILES_PER_FOLDER = 10


def rows() -> Iterable[tuple[str, float, str]]:
    with tempfile.TemporaryDirectory() as top, patch.dict(os.environ, NEO_HOME=f"{top}/neo"):
        return [row for files in (100, 50_000) for row in asyncio.run(_measure(Path(top), files))]


async def _measure(top: Path, files: int) -> list[tuple[str, float, str]]:
    repo = Repo.create(top / str(files))
    folders = (number // FILES_PER_FOLDER for number in range(files))
    repo.write({f"{at // 50}/{at}/{number}.py": "" for number, at in enumerate(folders)})
    repo.write({".env": "A=1\n", ".gitignore": ".env\n"})
    await asyncio.sleep(SETTLED_NANOSECONDS / 1e9)  # as in a checkout that was not just made
    workspace, permit = Workspace(Place.at(repo.path)), Permit("benchmark", Grant())
    try:
        state = await workspace.sandbox.state()
        if not state.name:
            raise SystemExit(f"There is no sandbox to measure. {state.problem}")
        first = await _milliseconds(workspace, permit)
        added = [
            await _milliseconds(workspace, permit) - await _milliseconds(workspace, None)
            for _ in range(ROUNDS)
        ]
    finally:
        await workspace.close()
    return [
        (f"{state.name}, added to a command, {files:,} files", statistics.median(added), "ms"),
        (f"{state.name}, a chat's first command, {files:,} files", first, "ms"),
    ]


async def _milliseconds(workspace: Workspace, permit: Permit | None) -> float:
    start = time.perf_counter()
    result = await workspace.run("true", 60, permit)
    assert result.status == 0, result.output
    return (time.perf_counter() - start) * 1000


if __name__ == "__main__":
    for name, figure, unit in rows():
        print(f"{name}: {figure:.1f} {unit}")
