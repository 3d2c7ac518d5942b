"""Find out whether checkpoints can be taken, and how much space they use, without taking one."""

import os
from contextlib import closing, suppress
from itertools import islice

from msgspec import Struct

from neo_tui.config.paths import Place
from neo_tui.repo.checkpoints import tree
from neo_tui.repo.checkpoints.snapshots import limits_of
from neo_tui.repo.checkpoints.store import Store, checkpoints_dir
from neo_tui.repo.checkpoints.sweep import Uncoverable


class Health(Struct, frozen=True):
    size: int  # in bytes, of all repositories' checkpoints
    is_full: bool
    can_link: bool
    gaps: list[str]  # as the workspace's last snapshot found them


def examine(place: Place, key: str) -> Health:
    """Raise `NeoError` if the store cannot be used, or the workspace cannot be covered at all."""
    with closing(Store(key)) as store, store.in_use():
        most = max(limits.entries for limits in limits_of(place).values())
        with os.scandir(place.root) as entries:
            if next(islice(entries, most, None), None):
                raise Uncoverable(place)
        store.get(store.put(os.urandom(16)))
        root = place.root.stat()
        latest = store.latest(str(root.st_ino))
        folders = tree.descend(store, latest) if latest else ()
        gaps = sorted(gap for name, _, folder in folders for gap in tree.gaps_in(name, folder))
        can_link = root.st_dev == store.folder.stat().st_dev
        return Health(_size(), store.room() <= 0, can_link, gaps)


def _size() -> int:
    """Count a linked file only if it has no name outside the checkpoints: until then it is free."""
    names_elsewhere: dict[int, int] = {}
    size = 0
    for folder, _, names in os.walk(checkpoints_dir()):
        for name in names:
            with suppress(FileNotFoundError):
                status = os.lstat(f"{folder}/{name}")
                left = names_elsewhere.get(status.st_ino, status.st_nlink) - 1
                names_elsewhere[status.st_ino] = left
                if not left:
                    size += status.st_size
    return size
