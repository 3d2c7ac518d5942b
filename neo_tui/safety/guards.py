"""The files that are touched only with a person's consent, whatever the rules allow."""

from pathlib import Path

from neo_tui.config.paths import Place, real
from neo_tui.safety.clone_place import ClonePlace
from neo_tui.safety.dotfiles import guarded_paths, home_in, is_dotfile
from neo_tui.safety.private_paths import credential_paths, own_folders
from neo_tui.safety.secret_files import is_secret_file

# What is written here decides which programs git and neo run.
CONTROL_NAMES = (".git", ".neo", "neo.yaml")


class Guards:
    """Each method takes a path that is free of symlinks, and gives the reason to ask, if any."""

    def __init__(self, place: Place, temp: Path | None = None) -> None:
        self._root = place.root.parts
        self._temp = temp  # of the chat's commands, which is as open as the workspace
        self._clone = place.root if isinstance(place, ClonePlace) else None
        self._home = home_in(place.root)
        self._guarded = [_folded(path) for path in guarded_paths(place.root)]
        self._own = [_folded(folder) for folder in own_folders()]
        self._credentials = [_folded(path) for path in credential_paths()]
        # A link, or git's pointer file, can give them any other name.
        targets = [real(folder / name) for folder in place.folders for name in CONTROL_NAMES]
        targets += filter(None, (place.git_dir, place.common_dir))
        self._control = [_folded(path) for path in targets if path.is_relative_to(place.root)]

    def on_read(self, path: Path) -> str | None:
        if self._temp and path.is_relative_to(self._temp):
            return None
        if _within(path, self._own) and not self._in_clone(path):
            return "This is one of neo's own files."
        if is_secret_file(path) or _within(path, self._credentials):
            return "This file may hold secrets."
        if path.parts[: len(self._root)] != self._root:
            return "This is outside the workspace."
        return None

    def on_write(self, path: Path) -> str | None:
        if reason := self.on_read(path):
            return reason
        if self._in_clone(path):  # Nothing there is obeyed outside the sandbox.
            return None
        names = path.parts[len(self._root) :]
        if any(name.casefold() in CONTROL_NAMES for name in names) or _within(path, self._control):
            return "This file controls what git or neo will run."
        if _within(path, self._guarded) or (self._home and is_dotfile(path, self._home)):
            return "Your shell, or another of your programs, may run what this file says."
        return None

    def _in_clone(self, path: Path) -> bool:
        return self._clone is not None and path.is_relative_to(self._clone)


def _folded(path: Path) -> str:
    """On macOS, names that differ only in case are one file."""
    return f"{path}/".casefold()


def _within(path: Path, folders: list[str]) -> bool:
    return _folded(path).startswith(tuple(folders))
