"""Guard the parts of a workspace that run outside the sandbox without anybody asking for it.

These are the dotfiles and the programs of a home folder, and neo's own installation.
"""

import os
import re
import sys
from collections.abc import Mapping
from itertools import count
from pathlib import Path

from neo_tui.config.paths import real

Dotfiles = Mapping[Path, Path | None]  # each with its target, if it is a symlink

# Tests and linters leave these wherever they run, and no program reads them as it starts.
_HARMLESS = re.compile(r"\.(\w+_cache|venv|tox|hypothesis|coverage)")


def home_in(root: Path) -> Path | None:
    """Return the user's home folder, if the workspace holds it."""
    home = real(Path.home())
    return home if home.is_relative_to(root) else None


def is_dotfile(path: Path, home: Path) -> bool:
    """Say whether a path is, or is inside, a dotfile of the home folder. It need not exist."""
    if home not in path.parents:
        return False
    name = path.relative_to(home).parts[0]
    return name.startswith(".") and not _HARMLESS.fullmatch(name)


def guarded_paths(root: Path) -> list[Path]:
    """Return the existing paths in a workspace that change only with the person's consent."""
    paths = [Path(sys.prefix), Path(sys.base_prefix)]
    if home := home_in(root):
        # Managers of dotfiles link them to a folder with an ordinary name.
        paths += [*list_dotfiles(home), *home.glob(".config/*"), home / "Library"]
        paths += [Path(folder) for folder in os.get_exec_path() if folder.startswith("/")]
    found = {real(path) for path in paths if os.access(path, os.F_OK)}
    inside = {path for path in found if root in path.parents and not home_in(path)}
    return [path for path in inside if inside.isdisjoint(path.parents)]


def list_dotfiles(home: Path) -> Dotfiles:
    paths = [path for path in home.glob(".*") if is_dotfile(path, home)]
    return {path: path.readlink() if path.is_symlink() else None for path in paths}


def set_aside_new(home: Path, before: Dotfiles) -> list[Path]:
    """Rename the dotfiles that have appeared, restore the links, and return the paths affected.

    A mount can guard neither a file that does not exist yet nor a symlink.
    """
    now = list_dotfiles(home)
    new = [path for path in now if path not in before or now[path] != before[path]]
    for path in new:
        names = (home / f"unapproved{number or ''}{path.name}" for number in count())
        path.rename(next(name for name in names if not os.path.lexists(name)))
    lost = {path: to for path, to in before.items() if to and not os.path.lexists(path)}
    for path, target in lost.items():
        path.symlink_to(target)
    return sorted({*new, *lost})
