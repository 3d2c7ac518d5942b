"""Give a chat's file tools and commands one `/tmp`, which is a private folder.

Bubblewrap mounts that folder at `/tmp`. Other sandboxes cannot, so there a command's arguments are
pointed at it. A command with no sandbox keeps the real `/tmp`, and shares only what it names.
"""

import os
import re
import shlex
import stat
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path

from neo_tui.config.paths import real_path
from neo_tui.safety.commands.parser import file_argument_offsets

TMP = real_path(Path("/tmp"))

_ENTRY = r"/tmp/([\w+@-][\w.+@-]*|\.\w[\w.+@-]*)"
_MENTION = re.compile(rf"(?:(?<![\w./~-])|(?<=\s-\w)){_ENTRY}")
_ARGUMENT = re.compile(
    rb"""(?:[\w-]+=|-\w)?(?P<quote>["']?)(?P<tmp>/tmp)(?:/(?P<name>[\w.+@-]*)|(?![\w.-]))"""
)


@dataclass(frozen=True)
class PrivateTemp:
    folder: Path
    workspace: Path
    shared: set[Path] = field(default_factory=set)  # what `outside` commands made in the real /tmp

    def holds(self, path: Path) -> bool:
        return any(map(path.is_relative_to, (self.folder, *self.shared)))

    def locate(self, path: Path) -> Path:
        """Return where a path really is. One in `/tmp` is private, unless it is the user's."""
        if TMP not in path.parents or self.holds(path) or path.is_relative_to(self.workspace):
            return path
        if TMP in (home := real_path(Path.home())).parents and path.is_relative_to(home):
            return path
        name = path.relative_to(TMP)
        is_private = not os.path.lexists(TMP / name.parts[0]) or self._has_content(name.parts[0])
        return self.folder / name if is_private else path

    def name_of(self, path: Path) -> Path:
        """Return the name that `locate` turns back into `path`."""
        if not path.is_relative_to(self.folder):
            return path
        name = TMP / path.relative_to(self.folder)
        return name if self.locate(name) == path else path

    def is_named_in(self, text: str) -> bool:
        """Whether a text names something in `/tmp` that a sandboxed command may have written."""
        return any(it in self.shared or self._is_private(it) for it in _entries_named(text))

    def links_for(self, command: str) -> dict[Path, Path]:
        """Return the links that would put into the real `/tmp` the private files that are named."""
        entries = filter(self._is_private, _entries_named(command))
        return {entry: self.folder / entry.name for entry in entries}

    @contextmanager
    def sharing(self, command: str) -> Iterator[None]:
        """Afterwards, give the tools what a command has named and made in the real `/tmp`."""
        absent = [entry for entry in _entries_named(command) if not os.path.lexists(entry)]
        yield
        made = (entry for entry in absent if not entry.is_symlink())
        self.shared.update(entry for entry in made if entry.is_file() or entry.is_dir())

    def redirect(self, command: str, but: Iterable[Path]) -> str:
        """Point a command's file arguments in `/tmp` at the private folder, except for `but`."""
        if "/tmp" not in command or self.workspace == TMP:
            return command
        kept = {path.relative_to(TMP).parts[0] for path in but if TMP in path.parents} | {".."}
        source, folder = command.encode(errors="replace"), shlex.quote(str(self.folder)).encode()
        for offset in sorted(file_argument_offsets(command), reverse=True):
            if match := _ARGUMENT.match(source, offset):
                name = (match["name"] or b"").decode()
                if name not in kept and (not name or self.locate(TMP / name) != TMP / name):
                    before, after = source[: match.start("quote")], source[match.end("tmp") :]
                    source = before + folder + match["quote"] + after
        return source.decode()

    def _is_private(self, entry: Path) -> bool:
        own = self.folder / entry.name
        is_taken = entry in self.shared or entry in self.workspace.parents or own.is_symlink()
        return not is_taken and own.exists() and self.locate(entry) == own

    def _has_content(self, name: str) -> bool:
        """Whether an entry is or holds a file, other than the read-only ones that mounts leave."""
        top = self.folder / name
        files = (Path(folder, each) for folder, _, names in os.walk(top) for each in names)
        return any(it.is_file() and it.stat().st_mode & stat.S_IWUSR for it in chain([top], files))


def _entries_named(text: str) -> set[Path]:
    return {TMP / name for name in _MENTION.findall(text)}
