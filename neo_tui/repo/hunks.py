"""Show a change to a file as the hunks of a unified diff."""

import os
import tempfile
from dataclasses import dataclass
from pathlib import Path

from neo_tui.repo.git import Git

# No setting may change the format, or convert line ends before they are compared.
_UNCONFIGURED = {"GIT_CONFIG_NOSYSTEM": "1", "GIT_CONFIG_GLOBAL": os.devnull, "GIT_DIR": os.devnull}


@dataclass(frozen=True)
class Diff:
    hunks: str
    added: int
    removed: int


def diff_between(before: bytes, after: bytes) -> Diff:
    """By git, since `difflib` is quadratic when a long file changes in many places."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "before").write_bytes(before)
        Path(folder, "after").write_bytes(after)
        git = Git(Path(folder), _UNCONFIGURED)
        patch = git.run("diff", "--no-index", "--text", "before", "after", may_miss=True)
    _, mark, rest = patch.decode(errors="replace").partition("@@")
    hunks = (mark + rest).replace("\r\n", "\n")
    return Diff(hunks, hunks.count("\n+"), hunks.count("\n-"))
