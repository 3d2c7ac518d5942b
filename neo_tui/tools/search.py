"""Search file contents with ripgrep, or else with `git grep`, to the same effect."""

import os
import re
from pathlib import Path

from msgspec import Struct

from neo_tui.config.programs import find_program
from neo_tui.repo.git import Git, GitError
from neo_tui.tools.capture import Capture
from neo_tui.tools.tool import ToolError
from neo_tui.tools.workspace import Workspace

TIMEOUT_SECONDS = 60
LINE_BYTES = 8_000  # room for the longest path, and for more of a line than is shown

_RIPGREP = (
    *("--no-config", "--no-messages", "--no-heading", "--with-filename", "--null"),
    *("--hidden", "--glob=!.git", "--no-ignore-dot", "--no-require-git", "--crlf", "--engine=auto"),
)
# Not through `Git`, which can be neither streamed nor cancelled.
_GIT = ("-c", "core.fsmonitor=", "--literal-pathspecs")
_GIT_GREP = (
    *("grep", "--no-index", "--no-color", "--no-column", "--no-full-name", "--no-textconv"),
    *("--null", "--perl-regexp", "-I"),
)
_COUNT = re.compile(rb"(?:\./)*([^\0]+)\0(\d+)\r?\n")
_MATCH = re.compile(rb"(?:\./)?([^\0]+)\0(\d+)[:\0](.*)\n")


class Match(Struct, frozen=True):
    name: str
    number: int
    line: bytes


class Search(Struct, frozen=True):
    """File names are relative to `folder`."""

    workspace: Workspace
    folder: Path
    pattern: str
    ignore_case: bool

    async def count(self, file: str | None) -> dict[str, int]:
        """How many lines match, in one file or in each that git does not ignore."""
        output = await self._run(["--count"], [file or "."], not (file or await self._is_ignored()))
        return {os.fsdecode(name): int(count) for name, count in _COUNT.findall(output)}

    async def matches(self, files: list[str], most_per_file: int) -> list[Match]:
        output = await self._run(["--line-number", f"--max-count={most_per_file}"], files, False)
        found = _MATCH.findall(output)
        return [Match(os.fsdecode(name), int(number), line) for name, number, line in found]

    async def _is_ignored(self) -> bool:
        """Whoever names an ignored folder, such as a dependency's, means to search it."""
        return self.folder != self.workspace.root and await self.workspace.call_git(
            _git_ignores, self.folder
        )

    async def _run(self, options: list[str], names: list[str], skip_ignored: bool) -> bytes:
        if ripgrep := find_program("rg"):
            ignoring = [] if skip_ignored else ["--no-ignore"]
            argv = [ripgrep, *_RIPGREP, *ignoring, "-e", self.pattern]
        else:
            # Unlike ripgrep, git takes a BOM and the CR of a CRLF to be a part of the line.
            pattern = "(*ANYCRLF)" + re.sub(r"^\^", "^(?:\ufeff)?", self.pattern)
            ignoring = ["--exclude-standard" if skip_ignored else "--no-exclude-standard"]
            argv = [find_program("git") or "git", *_GIT, *_GIT_GREP, *ignoring, "-e", pattern]
        argv += [*options, *["--ignore-case"] * self.ignore_case, "--"]
        argv += [f"./{name}" for name in names]  # or ripgrep would take `-` for its input
        output, errors = _ShortLines(), Capture()
        async with self.workspace.reading(self.folder) as prefix:
            process = self.workspace.spawn([*prefix, *argv], self.folder, output.add, errors.add)
            status = (await process.wait(TIMEOUT_SECONDS)).status
        if status is None:
            raise ToolError(f"The search took over {TIMEOUT_SECONDS} seconds. Narrow the path.")
        # A file that cannot be read also makes ripgrep fail, but without a message.
        if status > 1 and (message := errors.take()):
            raise ToolError(f"The search failed. Is the regular expression valid?\n{message}")
        return bytes(output.kept)


def _git_ignores(folder: Path) -> bool:
    try:
        return bool(Git(folder).run("check-ignore", "--no-index", ".", may_miss=True))
    except GitError:  # It is in no repository.
        return False


class _ShortLines:
    """Collects output without the far ends of its lines: a minified file is one huge line."""

    def __init__(self) -> None:
        self.kept = bytearray()
        self._line_start = 0

    def add(self, chunk: bytes) -> None:
        for index, piece in enumerate(chunk.split(b"\n")):
            if index:
                self.kept += b"\n"
                self._line_start = len(self.kept)
            self.kept += piece[: self._line_start + LINE_BYTES - len(self.kept)]
