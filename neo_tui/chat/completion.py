"""Complete what is being typed: `/names`, `$skills` and `@files`."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from neo_tui.chat.commands import COMMANDS
from neo_tui.chat.events import Completion
from neo_tui.chat.fuzzy import PathFinder
from neo_tui.chat.router import Router

if TYPE_CHECKING:
    from neo_tui.tools.workspace import Workspace

MOST_FILES = 30
_FILES_STAY_FRESH = 10  # seconds


class Completer:
    def __init__(self, workspace: "Workspace", router: Callable[[], Router]) -> None:
        self._workspace, self._router = workspace, router
        self._finder = PathFinder([])
        self._listed_at = float("-inf")

    async def complete(self, token: str) -> list[Completion]:
        return await self._files(token[1:]) if token[0] == "@" else self._names(token)

    def _names(self, token: str) -> list[Completion]:
        """Phases, commands, then skills. An exact name leads, so that Enter runs that name."""
        router, slash, typed = self._router(), token[0] == "/", token[1:].lower()
        described: dict[str, str] = {}
        for group in (router.phases, COMMANDS, router.skills) if slash else (router.skills,):
            for name, named in group.items():
                described.setdefault(name, named.description)
        names = [name for name in described if name.startswith(typed) or (slash and typed in name)]
        names.sort(key=lambda name: (name != typed, not name.startswith(typed)))
        return [Completion(token[0] + name, described[name]) for name in names]

    async def _files(self, typed: str) -> list[Completion]:
        if time.monotonic() - self._listed_at > _FILES_STAY_FRESH:
            self._finder = await self._workspace.call(_finder, self._workspace.root)
            self._listed_at = time.monotonic()
        paths = self._finder.find(typed.lstrip('"'), MOST_FILES)
        return [Completion(f'@"{path}"' if " " in path else f"@{path}") for path in paths]


def _finder(root: Path) -> PathFinder:
    from neo_tui.repo.files import list_files

    return PathFinder(list_files(root))
