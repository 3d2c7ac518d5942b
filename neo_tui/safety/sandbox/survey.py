"""Find a workspace's secret files and control files, quickly enough to do so for every command."""

import os
import time
from contextlib import suppress
from itertools import islice
from pathlib import Path

from msgspec import Struct

from neo_tui.safety.guards import CONTROL_NAMES
from neo_tui.safety.secret_files import is_secret_name

MAX_FOLDERS = 10_000  # the shallowest ones
SETTLED_NANOSECONDS = 2 * 10**9  # Within one tick of its clock, a folder may change unseen.

# Huge, and the keys in them are public: a bundle of root certificates, a library's fixtures.
_DEPENDENCIES = {
    *("node_modules", "site-packages", "__pycache__", "target", "Pods"),
    *(".venv", "venv", ".tox", ".nox", ".mypy_cache", ".ruff_cache", ".gradle", ".next"),
}


class Found(Struct, frozen=True):
    secrets: tuple[Path, ...]  # the shallowest first
    controls: frozenset[tuple[Path, int]]  # each `.git`, `.neo` and `neo.yaml`, with its inode


class _Listing(Struct, frozen=True):
    changed: int | None  # None: too lately to go by
    folders: list[str]
    secrets: list[Path]
    controls: list[tuple[Path, int]]


class Survey:
    """Lists again only the folders that have changed."""

    def __init__(self, root: Path) -> None:
        self._root = str(root)
        self._listings: dict[str, _Listing] = {}
        self._last: tuple[list[str], list[int | None], Found] | None = None

    def take(self) -> Found:
        if self._last:
            folders, stamps, found = self._last
            with suppress(OSError):
                if [os.lstat(folder).st_ctime_ns for folder in folders] == stamps:
                    return found
        return self._walk()

    def _walk(self) -> Found:
        listings, folders = {}, [self._root]
        for folder in islice(folders, MAX_FOLDERS):  # The list grows as it is read.
            try:
                changed = os.lstat(folder).st_ctime_ns
            except OSError:
                continue
            listing = self._listings.get(folder)
            if listing is None or listing.changed != changed:
                listing = _list(folder, changed)
            listings[folder] = listing
            folders += listing.folders
        self._listings = listings
        found = Found(
            tuple(path for listing in listings.values() for path in listing.secrets),
            frozenset(each for listing in listings.values() for each in listing.controls),
        )
        self._last = list(listings), [listing.changed for listing in listings.values()], found
        return found


def secrets_in(folder: Path) -> list[Path]:
    return _list(str(folder), 0).secrets


def _list(folder: str, changed: int) -> _Listing:
    settled = time.time_ns() - changed > SETTLED_NANOSECONDS
    listing = _Listing(changed if settled else None, [], [], [])
    with suppress(OSError), os.scandir(folder) as entries:
        for entry in entries:
            if entry.name.casefold() in CONTROL_NAMES:
                listing.controls.append((Path(entry.path), entry.inode()))
            elif entry.is_dir(follow_symlinks=False):
                if entry.name not in _DEPENDENCIES:
                    listing.folders.append(entry.path)
            elif is_secret_name(entry.name):
                listing.secrets.append(Path(entry.path))
    return listing
