"""A workspace on a node: each method is the local one's, done there."""

import asyncio
import os
import sys
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar, TypeVarTuple

from neo_tui.config.paths import Place
from neo_tui.config.settings import SandboxSettings
from neo_tui.runs.cluster.hands import twin
from neo_tui.runs.cluster.link import Link
from neo_tui.safety.actions import Confinement
from neo_tui.tools.capture import Capture
from neo_tui.tools.tool import Permit
from neo_tui.tools.workspace import CommandResult, Workspace, WorkspaceLost

T = TypeVar("T")
Ts = TypeVarTuple("Ts")


class NodeWorkspace(Workspace):
    """It has no `sandbox` and no `jobs` here, so code that would use them at home fails."""

    def __init__(
        self,
        link: Link,
        place: Place,
        settings: SandboxSettings | None = None,
        sandboxed: bool = True,
    ) -> None:
        self.place, self.root, self.cwd = place, place.root, place.cwd
        self._link, self._key = link, f"workspace {place.root}"
        self._confinement: Confinement | None = None
        self.platform, self.variables = link.look(_open, self._key, place, settings, sandboxed)

    def __reduce__(self) -> tuple[Any, ...]:
        return twin, (self._key,)

    async def do(self, work: Callable[[*Ts], Awaitable[T]], *args: *Ts) -> T:
        return await self._link.do(work, *args)

    def look(self, function: Callable[[*Ts], T], *args: *Ts) -> T:
        return self._link.look(function, *args)

    async def confinement(self) -> Confinement:
        self._confinement = self._confinement or await self.do(Workspace.confinement, self)
        return self._confinement

    async def call(self, function: Callable[[*Ts], T], *args: *Ts) -> T:
        return await self.do(asyncio.to_thread, partial(function, *args))

    async def call_git(self, function: Callable[[*Ts], T], *args: *Ts) -> T:
        return await self.do(partial(Workspace.call_git, self, function, *args))

    async def run(
        self,
        command: str,
        timeout: float | None,
        permit: Permit | None = None,
        *,
        stdin: bytes = b"",
        env: Mapping[str, str] | None = None,
        output: Capture | None = None,
    ) -> CommandResult:
        run = partial(Workspace.run, stdin=stdin, env=env, output=output)
        try:
            return await self.do(run, self, command, timeout, permit)
        except asyncio.CancelledError:
            if output:
                output.add((await self.call(Capture.take, output)).encode())
            raise

    async def start(self, command: str, permit: Permit | None = None) -> int:
        return await self.do(Workspace.start, self, command, permit)

    async def stop_jobs(self) -> None:
        await self.do(Workspace.stop_jobs, self)

    async def close(self) -> None:
        await self._link.stop_listening()
        with suppress(WorkspaceLost):
            await self.do(Workspace.close, self)


def _open(
    key: str, place: Place, settings: SandboxSettings | None, sandboxed: bool
) -> tuple[str, dict[str, str]]:
    twin(key, partial(Workspace, place, settings, sandboxed))
    return sys.platform, dict(os.environ)
