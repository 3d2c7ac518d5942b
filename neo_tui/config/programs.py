"""Find the programs that neo itself runs, outside any sandbox."""

import os
import shutil
from pathlib import Path

_workspaces: set[Path] = set()


def note_workspace(root: Path) -> None:
    if root != root.parent:  # With the whole disk as the workspace, there is nowhere else to look.
        _workspaces.add(root)


def own_path() -> str:
    """PATH without the workspaces: it often leads into one, where any command can put a `git`."""
    folders = (Path(folder) for folder in os.get_exec_path() if folder.startswith("/"))
    roots = tuple(_workspaces)
    return os.pathsep.join(
        str(folder)
        for folder in folders
        if not any(way.is_relative_to(root) for way in (folder, folder.resolve()) for root in roots)
    )


def find_program(name: str) -> str | None:
    return shutil.which(name, path=own_path())
