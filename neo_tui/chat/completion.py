"""Complete what is being typed: `/names`, `$skills` and `@files`."""

import asyncio
import time
from pathlib import Path
from typing import TYPE_CHECKING

from neo_tui.chat.commands import COMMANDS, RESERVED_NAMES
from neo_tui.chat.events import Completion
from neo_tui.chat.pickers import FuzzyPathFinder
from neo_tui.chat.router import Router
from neo_tui.config.paths import Project
from neo_tui.runs.pipeline.registry import PipelineRegistry

if TYPE_CHECKING:
    from neo_tui.tools.workspace import Workspace

MAX_FILES = 30
_FILE_LIST_TTL_SECONDS = 10
_BROKEN_PIPELINE = "It has a mistake. Enter shows it"


class Completer:
    def __init__(self, workspace: "Workspace", router: Router) -> None:
        self._workspace, self._router = workspace, router
        self._finder = FuzzyPathFinder([])
        self._listed_at = float("-inf")
        self._last_token = ""
        self._pipelines: dict[str, str] = {}
        self._pipeline_sources: object = None

    async def complete(self, token: str) -> list[Completion]:
        if token[0] == "@":
            return await self._complete_file(token[1:])
        # The definitions are read once for each word, and not again as it grows or shrinks.
        shorter, longer = sorted((token, self._last_token), key=len)
        self._last_token = token
        if not (token[1:] and shorter and shorter != longer and longer.startswith(shorter)):
            await self.list_definitions()
        return self._complete_name(token)

    async def list_definitions(self) -> tuple[dict[str, str], dict[str, str]]:
        """Reload the definitions. Return the descriptions of the phases and of the pipelines."""
        self._router.reload()
        await asyncio.to_thread(self._describe_pipelines)
        phases = {name: phase.description for name, phase in self._router.phases.items()}
        return phases, self._pipelines

    def _describe_pipelines(self) -> None:
        """Validate the pipelines, which is slow, if their files or the agents have changed."""
        from neo_tui.runs.pipeline.registry import PipelineRegistry  # Not before the first paint.

        registry = PipelineRegistry(self._workspace.project)
        if (sources := (registry.file_stamps(), registry.roles)) != self._pipeline_sources:
            valid = {each.name: each.main.description for each in registry.load_all()[0]}
            self._pipelines = dict.fromkeys(registry.names, _BROKEN_PIPELINE) | valid
            self._pipeline_sources = sources

    def _complete_name(self, token: str) -> list[Completion]:
        """List phases, commands, skills, then pipelines. An exact match is first, for Enter."""
        router, slash, typed = self._router, token[0] == "/", token[1:].lower()
        taken = {*router.skills, *self._pipelines}.difference(RESERVED_NAMES)
        commands = {name: command for name, command in COMMANDS.items() if name not in taken}
        described: dict[str, str] = {}
        for group in (router.phases, commands, router.skills) if slash else (router.skills,):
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
