"""The `grep` tool: find lines by regular expression."""

from codecs import BOM_UTF8
from dataclasses import dataclass
from pathlib import Path
from posixpath import basename

from neo_tui.config.wording import counted
from neo_tui.safety.actions import Read
from neo_tui.safety.private_paths import without_private
from neo_tui.safety.secret_files import is_secret_name
from neo_tui.tools.disk import SNIFF_BYTES, read_start, require_text
from neo_tui.tools.patterns import compile_glob
from neo_tui.tools.read_file import shown_line
from neo_tui.tools.search import Search
from neo_tui.tools.tool import Arguments, Output, Permit, Tool
from neo_tui.tools.workspace import Workspace, at_workspace

MAX_ROWS = 150
LINE_CHARACTERS = 300
NAMED_SECRET_FILES = 10


class GrepArguments(Arguments, frozen=True):
    pattern: str
    path: str = "."
    glob: str | None = None
    ignore_case: bool = False
    files_only: bool = False


@dataclass(frozen=True)
class Grep(Tool[GrepArguments]):
    """Find the lines that match a regular expression (ripgrep's syntax) in a file or folder.
    Honours .gitignore. glob keeps only some files, such as `*.py`. files_only gives each file's
    count of matches instead of its lines."""

    name = "grep"
    arguments = GrepArguments

    workspace: Workspace

    def only_reads(self, args: GrepArguments) -> bool:
        return True

    @at_workspace
    async def action(self, args: GrepArguments) -> Read:
        return Read(self.workspace.resolve(args.path))

    @at_workspace
    async def run(self, args: GrepArguments, permit: Permit) -> Output:
        glob = compile_glob(args.glob or "*")
        path = permit.confirm(self.workspace.resolve(args.path))
        folder, file = await self.workspace.call(_target, path)
        search = Search(self.workspace, folder, args.pattern, args.ignore_case)
        # Counting comes first, so that the totals are exact and a cut list is always cut alike.
        found = await search.count(file)
        names = sorted(filter(glob.fullmatch, found))
        if not file:
            names = await self.workspace.call(without_private, folder, names)
        counts = {name: found[name] for name in names if not is_secret_name(basename(name))}
        secret = [name for name in names if name not in counts]
        total = sum(counts.values())
        summary = f"{total:,} match{'' if total == 1 else 'es'} in {counted(len(counts), 'file')}"
        if not counts:
            rows, summary = ["No matches."], "no matches"
        elif args.files_only:
            rows = [f"{self._name(search, n)}: {counts[n]}" for n in list(counts)[:MAX_ROWS]]
        else:
            rows = await self._lines(search, counts)
        if (len(counts) if args.files_only else total) > MAX_ROWS:
            rows.append(f"[The first {MAX_ROWS} rows, of {summary}. Narrow the search.]")
        if secret:
            listed = ", ".join(self._name(search, name) for name in secret[:NAMED_SECRET_FILES])
            rows.append(f"[Matches are held back in files that may hold secrets: {listed}]")
        return Output("\n".join(rows), summary)

    async def _lines(self, search: Search, counts: dict[str, int]) -> list[str]:
        files, room = [], MAX_ROWS
        for name, count in counts.items():
            files.append(name)
            if (room := room - count) <= 0:
                break
        matches = await search.matches(files, MAX_ROWS)
        matches.sort(key=lambda match: (match.name, match.number))
        return [
            f"{self._name(search, match.name)}:{match.number}:"
            + shown_line(match.line.removeprefix(BOM_UTF8), LINE_CHARACTERS)
            for match in matches[:MAX_ROWS]
        ]

    def _name(self, search: Search, name: str) -> str:
        return self.workspace.relative(search.folder / name)


def _target(path: Path) -> tuple[Path, str | None]:
    """The folder to search from, and the one file to search if `path` names one."""
    if path.is_dir():
        return path, None
    require_text(path, read_start(path, SNIFF_BYTES)[0])
    return path.parent, path.name
