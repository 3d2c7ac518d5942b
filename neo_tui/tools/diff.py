"""Show a change to a file as the hunks of a unified diff."""

import os
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

from neo_tui.tools.tool import ToolError

_GIT_DIFF = ("git", "diff", "--no-index", "--text", "before", "after")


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
        # With no home and no repository, no setting can alter the format or run a program.
        bare = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1", "GIT_DIR": os.devnull}
        done = subprocess.run(_GIT_DIFF, cwd=folder, env=bare, capture_output=True)
    if done.returncode and not done.stdout:
        raise ToolError(f"git cannot compare the texts: {done.stderr.decode(errors='replace')}")
    _, mark, rest = done.stdout.decode(errors="replace").partition("@@")
    hunks = (mark + rest).replace("\r\n", "\n")
    return Diff(hunks, hunks.count("\n+"), hunks.count("\n-"))
