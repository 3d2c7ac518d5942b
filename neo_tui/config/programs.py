"""Find the programs that neo itself runs, outside any sandbox."""

import os
import shutil
from functools import cache
from pathlib import Path

_workspaces: set[Path] = set()


def note_workspace(root: Path) -> None:
    if root != root.parent:  # With the whole disk as the workspace, there is nowhere else to look.
        _workspaces.add(root)


def own_path() -> str:
    """PATH without the workspaces: it often leads into one, where any command can put a `git`."""
    folders = (folder for folder in os.get_exec_path() if folder.startswith("/"))
    return os.pathsep.join(each for each in folders if _workspaces.isdisjoint(_above(each)))


@cache
def _above(folder: str) -> frozenset[Path]:
    ways = Path(folder), Path(folder).resolve()
    return frozenset(each for way in ways for each in (way, *way.parents))


def find_program(name: str) -> str | None:
    return shutil.which(name, path=own_path())
