"""Find the programs that neo itself runs, where no sandboxed command could have put them."""

import os
import shutil
from pathlib import Path

from neo_tui.safety.guards import real


def find_program(name: str, root: Path) -> str | None:
    """PATH often leads into the workspace, as it does when a virtual environment is active."""
    found = (shutil.which(name, path=folder) for folder in os.get_exec_path() if folder[:1] == "/")
    for program in map(Path, filter(None, found)):
        # With the whole disk as the workspace, there is nowhere else to look.
        if root == root.parent or not real(program.parent).is_relative_to(root):
            return str(program)
    return None


def shell() -> str:
    return shutil.which("bash") or "/bin/sh"
