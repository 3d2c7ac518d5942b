"""Find the programs that neo itself runs, and say how to install one that is missing."""

import os
import shutil
import sys
from pathlib import Path

from neo_tui.safety.guards import real

_INSTALLERS = {
    "apt-get": "apt-get install -y",
    "dnf": "dnf install -y",
    "pacman": "pacman -S --noconfirm",
    "zypper": "zypper install -y",
    "apk": "apk add",
}


def find_program(name: str, root: Path) -> str | None:
    """Not in the workspace, where PATH often leads and where any command could have put one."""
    found = (shutil.which(name, path=folder) for folder in os.get_exec_path() if folder[:1] == "/")
    for program in map(Path, filter(None, found)):
        # With the whole disk as the workspace, there is nowhere else to look.
        if root == root.parent or not real(program.parent).is_relative_to(root):
            return str(program)
    return None


def shell() -> str:
    return shutil.which("bash") or "/bin/sh"


def installing(package: str) -> str:
    if sys.platform == "darwin":
        return f"brew install {package}"
    known = (command for program, command in _INSTALLERS.items() if shutil.which(program))
    return as_root(f"{next(known, _INSTALLERS['apt-get'])} {package}")


def as_root(command: str) -> str:
    return command if os.geteuid() == 0 else f"sudo {command}"
