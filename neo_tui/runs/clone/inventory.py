"""Tell the files that the agent wrote in a clone from those that its setup or its checks made.

Git cannot: it ignores `src/lib/util.py` and `build/app.o` alike. The inventory is kept beside the
clone, where the agent's commands cannot write.
"""

import json
import os
from collections.abc import Iterator
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Literal

import msgspec
from msgspec import Struct, field

from neo_tui.config.paths import real, write_private
from neo_tui.repo.checkpoints.coverage import is_tool_folder
from neo_tui.runs.clone.setup import MADE_BY_SETUP
from neo_tui.runs.clone.trees import is_on_disk

Stamp = tuple[int, int]  # a file's size, and the time of its last change
Maker = Literal["copy", "setup", "checks", "command"]


class Inventory(Struct):
    made: dict[str, tuple[Maker, Stamp]] = field(default_factory=dict)
    built: dict[str, Stamp] = field(default_factory=dict)  # see `builds.py`
    running: Maker | None = None  # whose commands are under way
    before: dict[str, Stamp] = field(default_factory=dict)  # the files as those commands found them
    aside: list[str] = field(default_factory=list)  # moved out of the way of the checks
    deleted: list[str] = field(default_factory=list)  # brought back for the checks

    @classmethod
    def of(cls, clone: Path) -> "Inventory":
        path = state_folder(clone) / "inventory.json"
        return msgspec.convert(json.loads(path.read_bytes()), cls) if path.exists() else cls()

    def save(self, clone: Path) -> None:
        text = json.dumps(msgspec.to_builtins(self))  # msgspec refuses a name that is not UTF-8.
        write_private(state_folder(clone) / "inventory.json", text.encode())

    def is_work(self, name: str, stamp: Stamp) -> bool:
        """Whether this version of a file is the agent's own."""
        _, made = self.made.get(name, (None, None))
        return stamp not in (made, self.built.get(name))

    def is_for_checks(self, name: str, stamp: Stamp) -> bool:
        """Whether the checks may use this version of a file that is in no commit."""
        maker, made = self.made.get(name, (None, None))
        return stamp == (made if maker in ("copy", "setup") else self.built.get(name))


def state_folder(clone: Path) -> Path:
    return clone.with_name(f".{clone.name}.state")


def stamp_of(path: Path) -> Stamp:
    status = path.lstat()
    return status.st_size, status.st_mtime_ns


def stays_inside(clone: Path, name: str) -> bool:
    """Whether a name from the clone's git, which the agent controls, is a plain path in it."""
    path = clone / name
    return clone in path.parents and path.name != ".." and real(path.parent) == path.parent


def files_at(clone: Path, name: str) -> Iterator[str]:
    """List a file, or the files in a folder, but none in the folders that tools own."""
    path = clone / name
    if not stays_inside(clone, name):
        return
    if is_on_disk(path):
        yield name
    elif path.is_dir() and not (is_tool_folder(path) or _is_made_by_setup(name)):
        for inner in os.listdir(path) if os.access(path, os.R_OK | os.X_OK) else ():  # noqa: PTH208
            yield from files_at(clone, f"{name}/{inner}")


def _is_made_by_setup(folder: str) -> bool:
    patterns = (rule if rule.startswith("/") else f"*/{rule}" for rule in MADE_BY_SETUP)
    return any(fnmatchcase(f"/{folder}/", pattern) for pattern in patterns)
