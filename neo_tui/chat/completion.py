"""Complete what is being typed: `/names`, `$skills` and `@files`."""

import asyncio
import time
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from neo_tui.chat.commands import COMMANDS
from neo_tui.chat.events import Completion
from neo_tui.chat.pickers import FuzzyPathFinder
from neo_tui.chat.router import Router
from neo_tui.config.paths import Project
from neo_tui.runs.pipeline.registry import PipelineRegistry

if TYPE_CHECKING:
    from neo_tui.tools.workspace import Workspace

MAX_FILES = 30
_FILE_LIST_TTL_SECONDS = 10


class Completer:
    def __init__(
        self, workspace: "Workspace", project: Project, router: Callable[[], Router]
    ) -> None:
        self._workspace, self._project, self._router = workspace, project, router
        self._finder = FuzzyPathFinder([])
        self._listed_at = float("-inf")
        self._pipelines: dict[str, str] = {}

    async def complete(self, token: str) -> list[Completion]:
        if token[0] == "@":
            return await self._complete_file(token[1:])
        if token[0] == "/":
            await self.find_pipelines()
        return self._complete_name(token)

    async def find_pipelines(self) -> None:
        if self._pipelines.keys() != set(self._router().pipelines()):
            self._pipelines = await asyncio.to_thread(describe_pipelines, self._project)

    def _complete_name(self, token: str) -> list[Completion]:
        """List phases, commands, skills, then pipelines. An exact match is first, for Enter."""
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

    async def _complete_file(self, typed: str) -> list[Completion]:
        if time.monotonic() - self._listed_at > _FILE_LIST_TTL_SECONDS:
            self._finder = await self._workspace.call(_create_path_finder, self._workspace.root)
            self._listed_at = time.monotonic()
        paths = self._finder.find(typed.lstrip('"'), MAX_FILES)
        return [Completion(f'@"{path}"' if " " in path else f"@{path}") for path in paths]


def describe_pipelines(project: Project) -> dict[str, str]:
    registry = PipelineRegistry(project)
    described = {each.name: each.main.description for each in registry.load_all()[0]}
    return {
        name: described.get(name, "It has a mistake. Enter shows it") for name in registry.names
    }


def _create_path_finder(root: Path) -> FuzzyPathFinder:
    from neo_tui.repo.files import list_files

    return FuzzyPathFinder(list_files(root))
