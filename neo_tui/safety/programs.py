"""Name the shell that runs commands, and say how to install a program that is missing."""

import os
import shutil
import sys

from neo_tui.config.programs import find_program

_INSTALLERS = {
    "apt-get": "apt-get install -y",
    "dnf": "dnf install -y",
    "pacman": "pacman -S --noconfirm",
    "zypper": "zypper install -y",
    "apk": "apk add",
}


def shell() -> str:
    return find_program("bash") or "/bin/sh"


def installing(package: str) -> str:
    if sys.platform == "darwin":
        return f"brew install {package}"
    known = (command for program, command in _INSTALLERS.items() if shutil.which(program))
    return as_root(f"{next(known, _INSTALLERS['apt-get'])} {package}")


def as_root(command: str) -> str:
    return command if os.geteuid() == 0 else f"sudo {command}"
