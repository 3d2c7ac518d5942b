"""Follow what read-only commands would open, so that the shell is no way round the guards."""

import glob
import os
from itertools import islice
from pathlib import Path, PurePath

from neo_tui.config.paths import Place, real
from neo_tui.safety.clone_place import ClonePlace, is_sealed
from neo_tui.safety.guards import Guards
from neo_tui.safety.read_only import changes_nothing, reading
from neo_tui.safety.secret_files import is_secret_name
from neo_tui.safety.shell import Command, Word, texts

# The gate answers at once, so past these it asks instead of looking further.
MAX_PATHS = 500
MAX_TREE_ENTRIES = 5_000
MAX_FOLDERS = 8

UNPROVEN = "No sandbox confines this command, and it may change things."
_UNKNOWN = "This command may read outside the workspace, or a file that holds secrets."


class Reach:
    """Follows one script, command by command."""

    def __init__(self, place: Place, guards: Guards) -> None:
        self._place = place
        self._guards = guards
        # A `cd` may be skipped, or end with its subshell, so each folder stays possible.
        self._folders = {place.cwd}
        self._lost = False  # after a `cd` that could not be followed
        self._paths_left = MAX_PATHS
        self._entries_left = MAX_TREE_ENTRIES

    def doubt(self, command: Command) -> str | None:
        """Why the command cannot run on its own merits, if it cannot."""
        doubts = [self._doubt_in(folder, command) for folder in sorted(self._folders)]
        return next(filter(None, doubts), None)

    def _doubt_in(self, folder: Path, command: Command) -> str | None:
        program = command[0].text
        moves = program in ("cd", "pushd", "popd")
        if moves and not (len(command) == 2 and self._enter(folder, command[1])):
            self._lost = True
        if reading(texts(command)) is None or self._may_be_planted(program):
            return UNPROVEN
        if program == "git" and not self._is_own_repository(folder):
            return UNPROVEN
        words: list[str] = []
        for word in command:
            if (expanded := self._expand(word, folder)) is None:
                return _UNKNOWN if changes_nothing(command) else UNPROVEN
            words += expanded
        if (read := reading(words)) is None:
            return UNPROVEN
        if not all(self._is_open(folder, name) for name in read.paths or ["."]):
            return _UNKNOWN
        if read.recursive and not all(self._is_open_tree(folder / name) for name in read.paths):
            return "This search may take in files that hold secrets."
        return None

    def _may_be_planted(self, program: str) -> bool:
        """A clone's own `.venv` comes first on its PATH, and may hold an `ls` of its own."""
        own = self._place.root / ".venv/bin" / program
        return is_sealed(self._place) or os.path.lexists(own)

    def _expand(self, word: Word, folder: Path) -> list[str] | None:
        if not word.glob:
            return [word.text]
        # Python reads `[^a]` and `.*` otherwise than bash does.
        parts = PurePath(word.text).parts
        odd = any(part[0] == "." and (part == ".." or glob.has_magic(part)) for part in parts)
        if odd or "[" in word.text or not self._is_open(folder, word.text):
            return None
        matches = sorted(islice(glob.iglob(word.text, root_dir=folder), MAX_PATHS + 1))  # noqa: PTH207
        if not all(self._is_open(folder, name) for name in matches):
            return None
        return matches or [word.text]

    def _enter(self, folder: Path, target: Word) -> bool:
        name = target.text
        if target.glob or name.startswith("-"):
            return False
        # Bash takes `..` from the path as it was typed, and looks along CDPATH first.
        if ".." in PurePath(name).parts or (os.getenv("CDPATH") and not name.startswith("/")):
            return False
        if len(self._folders) == MAX_FOLDERS or not self._is_open(folder, name):
            return False
        self._folders.add(real(folder / name))
        return True

    def _is_own_repository(self, folder: Path) -> bool:
        """Git takes any folder with a HEAD for a repository, and runs what its config names."""
        root = self._place.root
        below_root = (each for each in (folder, *folder.parents) if root in each.parents)
        planted = any(os.path.lexists(each / "HEAD") for each in below_root)
        trusted = self._place.git_dir is not None and not isinstance(self._place, ClonePlace)
        return trusted and not planted and not self._lost

    def _is_open(self, folder: Path, name: str) -> bool:
        self._paths_left -= 1
        path = folder / name
        if self._lost or self._paths_left < 0 or name.startswith("~") or is_secret_name(path.name):
            return False
        # Here `/proc/self/cwd` would lead to neo's folder, not the command's.
        if name.startswith("/") and not path.is_relative_to(self._place.root):
            return False
        return self._guards.on_read(real(path)) is None

    def _is_open_tree(self, top: Path) -> bool:
        for folder, folders, files in os.walk(real(top)):
            self._entries_left -= 10 + len(folders) + len(files)  # A folder costs about ten names.
            if self._entries_left < 0 or any(map(is_secret_name, files)):
                return False
            if self._guards.on_read(Path(folder)):
                return False
        return True
