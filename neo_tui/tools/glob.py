"""The `glob` tool: find files by name."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

from neo_tui.config.wording import counted
from neo_tui.repo.files import list_files
from neo_tui.safety.actions import Read
from neo_tui.safety.private_paths import without_private
from neo_tui.tools.patterns import compile_glob
from neo_tui.tools.tool import Arguments, Output, Permit, Tool, ToolError
from neo_tui.tools.workspace import Workspace, at_workspace

MAX_FILES = 200

_PLAIN_FOLDERS = re.compile(r"(?:[^*?[{\\/]*/)*")


class GlobArguments(Arguments, frozen=True):
    pattern: str
    path: str = "."


@dataclass(frozen=True)
class Glob(Tool[GlobArguments]):
    """List the files under the folder path that match a glob, such as `src/**/*.{ts,tsx}`. One
    with no slash matches names at any depth. Honours .gitignore."""

    name = "glob"
    arguments = GlobArguments

    workspace: Workspace

    def only_reads(self, args: GlobArguments) -> bool:
        return True

    @at_workspace
    async def action(self, args: GlobArguments) -> Read:
        return Read(self._scope(args)[0])

    @at_workspace
    async def run(self, args: GlobArguments, permit: Permit) -> Output:
        folder, glob = self._scope(args)
        permit.confirm(folder)
        names, total = await self.workspace.call_git(_matching, self.workspace.root, folder, glob)
        if not total:
            return Output("No files match. Those that git ignores are left out.", "no files")
        rows = [self.workspace.relative(folder / name) for name in names]
        if total > len(names):
            rows.append(f"[{total - len(names):,} more. Narrow the pattern or the path.]")
        return Output("\n".join(rows), counted(total, "file"))

    def _scope(self, args: GlobArguments) -> tuple[Path, str]:
        """The folders that a pattern starts with may lead anywhere, so the gate must see them."""
        rest = _PLAIN_FOLDERS.sub("", args.pattern, count=1)
        folders = args.pattern.removesuffix(rest)
        start = Path(folders) if folders.startswith("~/") else Path(args.path, folders)
        return self.workspace.resolve(str(start)), f"./{rest or '**'}" if folders else rest


def _matching(root: Path, folder: Path, glob: str) -> tuple[list[str], int]:
    pattern = compile_glob(glob)
    if not folder.is_dir():
        raise ToolError(f"There is no folder {folder}.")
    names = without_private(folder, filter(pattern.fullmatch, _files_under(root, folder)))
    return names[:MAX_FILES], len(names)


def _files_under(root: Path, folder: Path) -> list[str]:
    """Its repository's ignore rules apply, unless they hide the very folder that was named."""
    above = [each for each in (folder, *folder.parents) if root in each.parents]
    top = next((each for each in above if os.path.lexists(each / ".git")), root)
    if top in folder.parents:
        prefix = f"{folder.relative_to(top)}/"
        if names := list_files(top, prefix):
            return [name.removeprefix(prefix) for name in names]
    return list_files(folder)
