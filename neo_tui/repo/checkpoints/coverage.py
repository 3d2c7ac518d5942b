"""Decide which folders are worth saving: the person's own, not what tools fetch or build."""

import os
import posixpath
from contextlib import suppress
from pathlib import Path

from neo_tui.config.paths import Place, cache_dir, config_dir, data_dir
from neo_tui.repo.files import ignored_among
from neo_tui.repo.git import Git, GitError

# These come and go with every test run, and nobody wants to hear of it.
CACHES = frozenset({b"__pycache__", b".pytest_cache", b".mypy_cache", b".ruff_cache"})
MAX_IGNORED_ENTRIES = 200
MAX_IGNORED_BYTES = 20 << 20
_FETCHED = {"node_modules", "bower_components", "site-packages", ".venv", ".tox", ".nox"}
_FETCHED |= {".gradle", ".terraform", ".next", ".nuxt", ".cache", ".hypothesis"}
_OFTEN_BUILT = {"build", "_build", "dist", "out", "target", "obj", "coverage", "htmlcov"}
_OFTEN_BUILT |= {"vendor", "deps", "venv", "Pods"}
_MARKERS = ("pyvenv.cfg", "conda-meta", "CACHEDIR.TAG")


def is_tool_folder(folder: Path) -> bool:
    """Return whether a tool marks this folder as its own, and so can make it again."""
    if folder.name == "node_modules" or os.fsencode(folder.name) in CACHES:
        return True
    return any(os.path.lexists(f"{folder}/{marker}") for marker in _MARKERS)


class Coverage:
    """It remembers what git said, so make one for each snapshot."""

    def __init__(self, place: Place) -> None:
        self._place = place
        self._home = Path.home().resolve()
        own = (data_dir(), config_dir(), cache_dir(), data_dir() / "checkpoints")
        self._never = {place.git_dir, place.common_dir, *(folder.resolve() for folder in own)}
        self._tracking: dict[Path, set[str]] = {}

    def choose(self, names: list[bytes]) -> list[bytes]:
        root = self._place.root
        asked = [text for text in map(os.fsdecode, names) if not self._is_private(root / text)]
        ignored = set(ignored_among(root, asked)) if asked else set()
        return [
            os.fsencode(name)
            for name in asked
            if not self._looks_generated(root / name, name in ignored)
            or self._is_tracked(root / name)
        ]

    def _is_private(self, folder: Path) -> bool:
        """A home's hidden folders hold keys and other programs' state."""
        hidden_at_home = folder.name.startswith(".") and folder.parent == self._home
        return hidden_at_home or folder.name == ".git" or folder in self._never

    def _looks_generated(self, folder: Path, is_ignored: bool) -> bool:
        if folder.name in _FETCHED or any(os.path.lexists(f"{folder}/{it}") for it in _MARKERS):
            return True
        if folder.name in _OFTEN_BUILT:
            return is_ignored or self._place.git_dir is None
        return is_ignored and _is_large(folder)

    def _is_tracked(self, folder: Path) -> bool:
        upwards = (it for it in (folder, *folder.parents) if it.is_relative_to(self._place.root))
        repository = next((it for it in upwards if os.path.lexists(it / ".git")), None)
        if repository is None:
            return False
        if repository not in self._tracking:
            self._tracking[repository] = _tracked_folders(repository)
        return folder.relative_to(repository).as_posix() in self._tracking[repository]


def _tracked_folders(repository: Path) -> set[str]:
    with suppress(GitError):  # A damaged repository's other folders are still worth saving.
        holders = {name.rpartition("/")[0] for name in Git(repository).records("ls-files")}
        folders = {"."} if holders else set()
        for folder in holders:
            while folder and folder not in folders:
                folders.add(folder)
                folder = posixpath.dirname(folder)
        return folders
    return set()


def _is_large(folder: Path) -> bool:
    pending, count, size = [str(folder)], 0, 0
    while pending:
        with suppress(OSError), os.scandir(pending.pop()) as entries:
            for entry in entries:
                count += 1
                size += entry.stat(follow_symlinks=False).st_size
                if count > MAX_IGNORED_ENTRIES or size > MAX_IGNORED_BYTES:
                    return True
                if entry.is_dir(follow_symlinks=False):
                    pending.append(entry.path)
    return False
