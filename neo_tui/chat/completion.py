"""Complete what is being typed: `/names`, `$skills` and `@files`."""

import asyncio
import time
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from neo_tui.chat.commands import COMMANDS
from neo_tui.chat.events import Completion
from neo_tui.chat.fuzzy import PathFinder
from neo_tui.chat.router import Router
from neo_tui.config.paths import Place
from neo_tui.runs.pipeline.library import Library

if TYPE_CHECKING:
    from neo_tui.tools.workspace import Workspace

MOST_FILES = 30
_FILES_STAY_FRESH = 10  # seconds


class Completer:
    def __init__(self, workspace: "Workspace", place: Place, router: Callable[[], Router]) -> None:
        self._workspace, self._place, self._router = workspace, place, router
        self._finder = PathFinder([])
        self._listed_at = float("-inf")
        self._pipelines: dict[str, str] = {}

    async def complete(self, token: str) -> list[Completion]:
        if token[0] == "@":
            return await self._files(token[1:])
        if token[0] == "/":
            await self.find_pipelines()
        return self._names(token)

    async def find_pipelines(self) -> None:
        if self._pipelines.keys() != set(self._router().pipelines()):
            self._pipelines = await asyncio.to_thread(described_pipelines, self._place)

    def _names(self, token: str) -> list[Completion]:
        """Phases, commands, skills, then pipelines. An exact name leads, for Enter to run."""
        router, slash, typed = self._router(), token[0] == "/", token[1:].lower()
        described: dict[str, str] = {}
        for group in (router.phases, COMMANDS, router.skills) if slash else (router.skills,):
            for name, named in group.items():
                described.setdefault(name, named.description)
        for name, description in self._pipelines.items() if slash else ():
            described.setdefault(name, description)
        names = [name for name in described if name.startswith(typed) or (slash and typed in name)]
        names.sort(key=lambda name: (name != typed, not name.startswith(typed)))
        return [Completion(token[0] + name, described[name]) for name in names]

    async def _files(self, typed: str) -> list[Completion]:
        if time.monotonic() - self._listed_at > _FILES_STAY_FRESH:
            self._finder = await self._workspace.call(_finder, self._workspace.root)
            self._listed_at = time.monotonic()
        paths = self._finder.find(typed.lstrip('"'), MOST_FILES)
        return [Completion(f'@"{path}"' if " " in path else f"@{path}") for path in paths]


def described_pipelines(place: Place) -> dict[str, str]:
    library = Library(place)
    described = {each.name: each.main.description for each in library.survey()[0]}
    return {name: described.get(name, "It has a mistake. Enter shows it") for name in library.names}


def _finder(root: Path) -> PathFinder:
    from neo_tui.repo.files import list_files

    return PathFinder(list_files(root))
