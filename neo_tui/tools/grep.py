"""The `grep` tool, which finds lines by regular expression with ripgrep or `git grep`."""

import os
import re
from codecs import BOM_UTF8
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from posixpath import basename

from msgspec import Struct

from neo_tui.config.format import pluralize
from neo_tui.config.paths import Project
from neo_tui.config.programs import find_program
from neo_tui.masking.masker import mask_key_lines
from neo_tui.masking.secret_files import is_secret_name
from neo_tui.repo.git import Git, GitError
from neo_tui.safety.actions import ReadAction
from neo_tui.safety.protected_paths import without_private
from neo_tui.safety.sandbox.overlays import find_overlay, stored_path
from neo_tui.tools.file_io import SNIFF_BYTES, read_head, require_text
from neo_tui.tools.glob import compile_glob
from neo_tui.tools.process import OutputBuffer
from neo_tui.tools.read_file import format_line
from neo_tui.tools.tool import Arguments, Output, Permit, Tool, ToolError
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

MAX_ROWS = 150
LINE_CHARACTERS = 300
NAMED_SECRET_FILES = 10


class GrepMatch(Struct, frozen=True):
    name: str
    number: int
    line: bytes


class GrepSearch(Struct, frozen=True):
    """One search with ripgrep or `git grep`. File names are relative to `folder`."""

    workspace: Workspace
    folder: Path
    pattern: str
    ignore_case: bool

    async def count(self, file: str | None) -> dict[str, int]:
        """Count the matching lines, in one file or in each that git does not ignore."""
        output = await self._run(["--count"], [file or "."], not (file or await self._is_ignored()))
        return {os.fsdecode(name): int(count) for name, count in _COUNT.findall(output)}

    async def matches(self, files: list[str], most_per_file: int) -> list[GrepMatch]:
        output = await self._run(["--line-number", f"--max-count={most_per_file}"], files, False)
        found = _MATCH.findall(output)
        return [GrepMatch(os.fsdecode(name), int(number), line) for name, number, line in found]

    async def _is_ignored(self) -> bool:
        """Return whether the folder itself is ignored. Naming such a folder means searching it."""
        if find_overlay(self.workspace.project, self.folder):
            return True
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
        argv += [*options, *(["--ignore-case"] if self.ignore_case else []), "--"]
        argv += [f"./{name}" for name in names]  # or ripgrep would take `-` for its input
        output, errors = _TruncatedLines(), OutputBuffer()
        async with self.workspace.read_sandbox_prefix(self.folder) as prefix:
            cwd = stored_path(self.workspace.project, self.folder)
            process = self.workspace.spawn([*prefix, *argv], cwd, output.add, errors.add)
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


class _TruncatedLines:
    """Collects output and truncates long lines, since a minified file is one huge line."""

    def __init__(self) -> None:
        self.kept = bytearray()
        self._line_start = 0

    def add(self, chunk: bytes) -> None:
        for index, piece in enumerate(chunk.split(b"\n")):
            if index:
                self.kept += b"\n"
                self._line_start = len(self.kept)
            self.kept += piece[: self._line_start + LINE_BYTES - len(self.kept)]


class GrepArguments(Arguments, frozen=True):
    pattern: str
    path: str = "."
    glob: str | None = None
    ignore_case: bool = False
    files_only: bool = False


@dataclass(frozen=True)
class GrepTool(Tool[GrepArguments]):
    """Find the lines that match a regular expression (ripgrep's syntax) in a file or folder.
    Honours .gitignore. glob keeps only some files, such as `*.py`. files_only gives each file's
    count of matches instead of its lines."""

    name = "grep"
    arguments = GrepArguments

    workspace: Workspace

    def only_reads(self, args: GrepArguments) -> bool:
        return True

    async def action(self, args: GrepArguments) -> ReadAction:
        return ReadAction(self.workspace.resolve_to_read(args.path))

    async def run(self, args: GrepArguments, permit: Permit) -> Output:
        glob = compile_glob(args.glob or "*")
        path = permit.check_path(self.workspace.resolve_to_read(args.path))
        folder, file = await self.workspace.call(_split_target, self.workspace.project, path)
        search = GrepSearch(self.workspace, folder, args.pattern, args.ignore_case)
        # Counting comes first, so that the totals are exact and a cut list is always cut alike.
        found = await search.count(file)
        names = sorted(filter(glob.fullmatch, found))
        if not file:
            names = await self.workspace.call(without_private, folder, names)
        counts = {name: found[name] for name in names if not is_secret_name(basename(name))}
        secret = [name for name in names if name not in counts]
        total = sum(counts.values())
        summary = f"{total:,} match{'' if total == 1 else 'es'} in {pluralize(len(counts), 'file')}"
        if not counts:
            rows, summary = ["No matches."], "no matches"
        elif args.files_only:
            rows = [
                f"{self._display_name(search, n)}: {counts[n]}" for n in list(counts)[:MAX_ROWS]
            ]
        else:
            rows = await self._format_matches(search, counts)
        if (len(counts) if args.files_only else total) > MAX_ROWS:
            rows.append(f"[The first {MAX_ROWS} rows, of {summary}. Narrow the search.]")
        if secret:
            listed = ", ".join(
                self._display_name(search, name) for name in secret[:NAMED_SECRET_FILES]
            )
            rows.append(f"[Matches are held back in files that may hold secrets: {listed}]")
        return Output("\n".join(rows), summary)

    async def _format_matches(self, search: GrepSearch, counts: dict[str, int]) -> list[str]:
        files, room = [], MAX_ROWS
        for name, count in counts.items():
            files.append(name)
            if (room := room - count) <= 0:
                break
        matches = await search.matches(files, MAX_ROWS)
        matches.sort(key=lambda match: (match.name, match.number))
        masked = await self.workspace.call(
            _mask_keys_in, self.workspace.project, search.folder, files
        )
        return [
            f"{self._display_name(search, match.name)}:{match.number}:"
            + format_line(
                masked.get((match.name, match.number), match.line).removeprefix(BOM_UTF8),
                LINE_CHARACTERS,
            )
            for match in matches[:MAX_ROWS]
        ]

    def _display_name(self, search: GrepSearch, name: str) -> str:
        return self.workspace.relative(search.folder / name)


def _mask_keys_in(project: Project, folder: Path, names: list[str]) -> dict[tuple[str, int], bytes]:
    """Return the masked lines of the private keys in these files, by file and line number."""
    masked = {}
    for name in names:
        with suppress(ToolError, OSError):  # It has just gone.
            content, _ = read_head(stored_path(project, folder / name))
            for number, line in mask_key_lines(content).items():
                masked[name, number] = line
    return masked


def _split_target(project: Project, path: Path) -> tuple[Path, str | None]:
    """Return the folder to search from, and the one file to search if `path` names one."""
    if (stored := stored_path(project, path)).is_dir():
        return path, None
    require_text(path, read_head(stored, SNIFF_BYTES)[0])
    return path.parent, path.name
