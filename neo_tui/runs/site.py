"""A run's clone, reached only through its workspace, so that neo's git there is sandboxed too."""

import asyncio
import dataclasses
import os
from collections.abc import AsyncIterator, Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar, TypeVarTuple

from msgspec.structs import replace

from neo_tui.config.errors import NeoError
from neo_tui.config.paths import Place
from neo_tui.runs.admission import POLL_SECONDS
from neo_tui.runs.brief import Brief
from neo_tui.runs.clone import aside
from neo_tui.runs.clone.clone import Clone, commit_leftovers
from neo_tui.runs.clone.home import Haul, at_home, gather, receive
from neo_tui.runs.clone.inventory import Maker
from neo_tui.runs.clone.parts import borrowed_folders
from neo_tui.runs.clone.removal import unsaved
from neo_tui.runs.clone.start import Start
from neo_tui.safety.clone_place import ClonePlace
from neo_tui.tools.workspace import Workspace, WorkspaceLost

if TYPE_CHECKING:
    from neo_tui.session.calls import Shortcut

T = TypeVar("T")
Ts = TypeVarTuple("Ts")
Stamps = list[tuple[int, int]]


def checkout_of(brief: Brief) -> Place:
    source = Place.at(brief.start.git.folder)
    return dataclasses.replace(source, cwd=source.root / brief.subfolder)


def place_of(brief: Brief) -> ClonePlace:
    borrowed = tuple(borrowed_folders(brief.start))
    return as_ordered(ClonePlace.of(brief.clone_folder, checkout_of(brief), borrowed), brief)


def as_ordered(place: ClonePlace, brief: Brief) -> ClonePlace:
    against = brief.order.against if brief.role.read_only else None
    under_review = (against, brief.start.base) if against else None
    return dataclasses.replace(place, is_sealed=brief.order.sealed, under_review=under_review)


class Site:
    shortcut: "Shortcut | None" = None

    def __init__(self, brief: Brief, workspace: Workspace, start: Start) -> None:
        """`start` is the run's, as the workspace's machine knows it."""
        self.workspace = workspace
        self._brief, self._start = brief, start
        self._one_at_a_time = asyncio.Lock()
        self._saved_at: Stamps | None = None

    @classmethod
    def here(cls, brief: Brief) -> "Site":
        workspace = Workspace(place_of(brief), brief.settings.sandbox, not brief.order.yolo)
        return cls(brief, workspace, brief.start)

    async def do(self, work: Callable[[Clone, *Ts], T], *args: *Ts) -> T:
        return await self._whole(lambda: self._in_clone(work, *args))

    async def save(self, leftovers: str | None = None) -> list[str]:
        """Bring the commits home; with a message, commit what is left first. Returns notes."""
        if self._brief.role.read_only:
            return []
        notes = await self.do(commit_leftovers, leftovers) if leftovers else []
        return [*notes, *await self._whole(self._bring_home)]

    async def left_in_clone(self) -> str:
        """Just after a save, name the work that has not come home, if there is any."""
        if self._brief.role.read_only or not (phrases := await self.do(unsaved)):
            return ""
        return (
            f"No merge brings this, since only the clone holds it: {'; '.join(phrases)}. "
            f"To open the clone: neo runs shell {self._start.run_id}"
        )

    @asynccontextmanager
    async def making(self, maker: Maker) -> AsyncIterator[None]:
        """Record the files that change meanwhile as `maker`'s, and so as not the agent's."""
        if self._brief.role.read_only:
            yield
            return
        try:
            await self.do(aside.begin, maker)
            yield
        finally:
            await self.do(aside.end)

    async def keep_up(self, stamps: Stamps | None = None) -> None:
        """Save if a commit may have been made since the last save. To look starts no process."""

        async def if_moved() -> None:
            now = stamps or await self.workspace.call(reflogs, self.workspace.root)
            if now != self._saved_at:
                await self._bring_home()

        if not self._brief.role.read_only:
            with suppress(NeoError):  # The next save that matters will report it.
                await self._whole(if_moved)

    async def follow(self) -> None:
        """Bring each commit home as it is made, until this is cancelled."""
        seen = None
        with suppress(WorkspaceLost):  # The next call will find that out too.
            while not self._brief.role.read_only:
                seen = await self.workspace.do(_next_move, self.workspace.root, seen)
                await self.keep_up(seen)

    async def _whole(self, step: Callable[[], Awaitable[T]]) -> T:
        """Git is never cut short: cancelling the caller lets the step end."""

        async def in_turn() -> T:
            async with self._one_at_a_time:
                return await step()

        return await asyncio.shield(in_turn())

    async def _bring_home(self) -> tuple[str, ...]:
        start = self._brief.start
        known = await asyncio.to_thread(at_home, start)
        stamps, haul = await self._in_clone(_stamp_and_gather, known)
        home = await asyncio.to_thread(receive, start, haul)
        self._saved_at = stamps
        return home.notes

    async def _in_clone(self, work: Callable[[Clone, *Ts], T], *args: *Ts) -> T:
        return await self.workspace.do(partial(_in_cell, self.workspace, self._start, work, *args))


def visit(brief: Brief, work: Callable[[Clone], T]) -> T:
    """From outside the worker. It blocks, and may be called where an event loop is running."""

    async def briefly() -> T:
        site = Site.here(brief)
        try:
            return await site.do(work)
        finally:
            await site.workspace.close()

    with ThreadPoolExecutor(1) as thread:
        return thread.submit(asyncio.run, briefly()).result()


def reflogs(root: Path) -> Stamps:
    stamps = []
    for name in ("HEAD", "refs/stash"):
        with suppress(OSError):
            status = os.lstat(root / ".git/logs" / name)
            stamps.append((status.st_mtime_ns, status.st_size))
    return stamps


async def _in_cell(
    workspace: Workspace, start: Start, work: Callable[[Clone, *Ts], T], *args: *Ts
) -> T:
    async with workspace.own_cell() as cell:
        clone = Clone(start, workspace.root)
        clone = replace(clone, prefix=cell.prefix, env=cell.env) if cell else clone
        return await workspace.call(work, clone, *args)


async def _next_move(root: Path, seen: Stamps | None) -> Stamps:
    while True:
        await asyncio.sleep(POLL_SECONDS)
        if (now := reflogs(root)) != seen:
            return now


def _stamp_and_gather(clone: Clone, known: set[str]) -> tuple[Stamps, Haul]:
    return reflogs(clone.folder), gather(clone, known)
