"""A run's clone, reached only through its workspace, so that neo's git there is sandboxed too."""

import asyncio
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import TypeVar, TypeVarTuple

from msgspec.structs import replace

from neo_tui.config.paths import Place
from neo_tui.runs.brief import Brief
from neo_tui.runs.clone.clone import Clone, commit_leftovers
from neo_tui.runs.clone.home import bring_home
from neo_tui.runs.clone.parts import borrowed_folders
from neo_tui.safety.clone_place import ClonePlace
from neo_tui.tools.workspace import Workspace

T = TypeVar("T")
Ts = TypeVarTuple("Ts")


def place_of(brief: Brief) -> ClonePlace:
    source = Place.at(brief.start.git.folder)
    source = replace(source, cwd=source.root / brief.subfolder)
    return ClonePlace.of(brief.clone_folder, source, tuple(borrowed_folders(brief.start)))


class Site:
    def __init__(self, brief: Brief, workspace: Workspace) -> None:
        self._brief, self._workspace = brief, workspace
        self._one_at_a_time = asyncio.Lock()
        self._saved_at: list[tuple[int, int]] | None = None

    async def do(self, work: Callable[[Clone, *Ts], T], *args: *Ts) -> T:
        """Git is never cut short: cancelling the caller lets the step end."""
        return await asyncio.shield(self._do(work, *args))

    async def save(self, leftovers: str | None = None) -> list[str]:
        """Bring the commits home; with a message, commit what is left first. Returns notes."""
        if self._brief.role.read_only:
            return []
        notes = await self.do(commit_leftovers, leftovers) if leftovers else []
        self._saved_at = await self._workspace.call(_reflogs, self._workspace.root)
        return [*notes, *(await self.do(bring_home)).notes]

    async def has_moved(self) -> bool:
        """Whether a commit may have been made since the last save. It starts no process."""
        return await self._workspace.call(_reflogs, self._workspace.root) != self._saved_at

    async def _do(self, work: Callable[[Clone, *Ts], T], *args: *Ts) -> T:
        async with self._one_at_a_time, self._workspace.own_cell() as cell:
            clone = Clone(self._brief.start, self._workspace.root)
            clone = replace(clone, prefix=cell.prefix, env=cell.env) if cell else clone
            return await self._workspace.call(work, clone, *args)


def visit(brief: Brief, work: Callable[[Clone], T]) -> T:
    """From outside the worker. It blocks, and may be called where an event loop is running."""

    async def briefly() -> T:
        workspace = Workspace(place_of(brief), sandboxed=not brief.order.yolo)
        try:
            return await Site(brief, workspace).do(work)
        finally:
            await workspace.close()

    with ThreadPoolExecutor(1) as thread:
        return thread.submit(asyncio.run, briefly()).result()


def _reflogs(root: Path) -> list[tuple[int, int]]:
    stamps = []
    for name in ("HEAD", "refs/stash"):
        with suppress(OSError):
            status = os.lstat(root / ".git/logs" / name)
            stamps.append((status.st_mtime_ns, status.st_size))
    return stamps
