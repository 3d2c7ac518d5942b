"""Decide which folders are checkpointed, and on which budget."""

import os
import posixpath
from contextlib import suppress
from pathlib import Path

from neo_tui.config.paths import Place, cache_dir, config_dir, data_dir
from neo_tui.repo.checkpoints.store import checkpoints_dir
from neo_tui.repo.checkpoints.tree import Kind
from neo_tui.repo.files import ignored_among
from neo_tui.repo.git import Git, GitError

# These come and go with every test run, and nobody wants to hear of it.
CACHES = frozenset({b"__pycache__", b".pytest_cache", b".mypy_cache", b".ruff_cache"})
MAX_IGNORED_ENTRIES = 200
MAX_IGNORED_BYTES = 20 << 20
# A name proves nothing, so these are covered. They only do not use up the source's budget.
_OFTEN_BUILT = {"build", "_build", "dist", "out", "target", "obj", "coverage", "htmlcov"}
_OFTEN_BUILT |= {"vendor", "deps", "venv", "Pods", "bower_components", "site-packages"}
_OFTEN_BUILT |= {".gradle", ".terraform", ".next", ".nuxt", ".cache", ".hypothesis"}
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
        own = (data_dir(), config_dir(), cache_dir(), checkpoints_dir())
        self._own = {folder.resolve() for folder in own}
        self._tracking: dict[Path, set[str]] = {}

    def choose(self, names: list[bytes], within: Kind) -> dict[bytes, Kind]:
        """Return the kind of each folder to be covered. Their parents are of the kind `within`."""
        if within is Kind.GIT:
            return dict.fromkeys(names, Kind.GIT)
        root = self._place.root
        covered = [name for name in map(os.fsdecode, names) if not self._is_left_out(root / name)]
        asked = [name for name in covered if within is Kind.SOURCE and name != ".git"]
        ignored = set(ignored_among(root, asked)) if asked else set()
        return {
            os.fsencode(name): self._kind_of(root / name, within, name in ignored)
            for name in covered
        }

    def _is_left_out(self, folder: Path) -> bool:
        # A home's hidden folders hold keys and other programs' state.
        if folder in self._own or (folder.name.startswith(".") and folder.parent == self._home):
            return True
        if folder.name != ".git" and folder in (self._place.git_dir, self._place.common_dir):
            return True
        return is_tool_folder(folder) and not self._is_tracked(folder)

    def _kind_of(self, folder: Path, within: Kind, is_ignored: bool) -> Kind:
        if folder.name == ".git":
            return Kind.GIT
        if folder.name in _OFTEN_BUILT:
            is_bulk = is_ignored or self._place.git_dir is None
        else:
            is_bulk = is_ignored and _is_large(folder)
        return Kind.BULK if is_bulk and not self._is_tracked(folder) else within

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
