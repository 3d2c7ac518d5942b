"""Find the programs that neo itself runs, never in a workspace, and say how to install a missing
one.
"""

import os
import shutil
import sys
from functools import cache
from pathlib import Path

_workspaces: set[Path] = set()
# A program loads code from these as it starts. An empty entry means its working directory.
_LIBRARY_PATHS = ("LD_LIBRARY_PATH", "PYTHONPATH")
_ORIGINAL_PREFIX = "NEO_ORIGINAL_"

_INSTALLERS = {
    "apt-get": "apt-get install -y",
    "dnf": "dnf install -y",
    "pacman": "pacman -S --noconfirm",
    "zypper": "zypper install -y",
    "apk": "apk add",
}


def register_workspace(root: Path) -> None:
    if root != root.parent:  # With the whole disk as the workspace, there is nowhere else to look.
        _workspaces.add(root)


def ignore_libraries_in(root: Path) -> None:
    """Stop this process and its children from loading workspace code, except neo's own."""
    if root == root.parent:
        return
    installed = {path for path in map(Path, (sys.prefix, sys.base_prefix)) if root in path.parents}
    package = Path(__file__).resolve().parents[2]

    def is_safe(folder: str) -> bool:
        if not folder.startswith("/"):
            return False
        above = _ancestors(folder)
        return root not in above or bool(above & installed) or Path(folder).resolve() == package

    sys.path[:] = [folder for folder in sys.path if is_safe(os.path.abspath(folder))]  # noqa: PTH100
    for name in filter(os.getenv, _LIBRARY_PATHS):
        folders = os.environ[name].split(os.pathsep)
        if not all(map(is_safe, folders)):
            os.environ.setdefault(_ORIGINAL_PREFIX + name, os.environ[name])
            os.environ[name] = os.pathsep.join(filter(is_safe, folders))


def original_library_paths() -> dict[str, str]:
    """Return the variables that `ignore_libraries_in` has changed, as the user had set them."""
    originals = {name: os.getenv(_ORIGINAL_PREFIX + name) for name in _LIBRARY_PATHS}
    return {name: value for name, value in originals.items() if value}


def trusted_path() -> str:
    """Return PATH without the folders in workspaces, where any command could put a `git`."""
    folders = (folder for folder in os.get_exec_path() if folder.startswith("/"))
    return os.pathsep.join(each for each in folders if _workspaces.isdisjoint(_ancestors(each)))


@cache
def _ancestors(folder: str) -> frozenset[Path]:
    ways = Path(folder), Path(folder).resolve()
    return frozenset(each for way in ways for each in (way, *way.parents))


def find_program(name: str) -> str | None:
    return shutil.which(name, path=trusted_path())


def find_shell() -> str:
    return find_program("bash") or "/bin/sh"


def install_command(package: str) -> str:
    if sys.platform == "darwin":
        return f"brew install {package}"
    known = (command for program, command in _INSTALLERS.items() if shutil.which(program))
    return as_root(f"{next(known, _INSTALLERS['apt-get'])} {package}")


def as_root(command: str) -> str:
    return command if os.geteuid() == 0 else f"sudo {command}"
