"""What checkpoints hand out. Each value survives JSON and is valid in any process."""

import os
import stat
from enum import StrEnum, auto

from msgspec import Struct

from neo_tui.config.printable import printable_path


class Version(Struct, frozen=True, array_like=True):
    mode: int  # with the bits that tell a file from a link or a folder
    digest: str = ""  # none for a folder, or for content that could not be saved

    @property
    def is_folder(self) -> bool:
        return stat.S_ISDIR(self.mode)


class Action(StrEnum):
    RESTORED = auto()
    REMOVED = auto()
    RECREATED = auto()


class FileChange(Struct, frozen=True):
    name: bytes  # from the root; bytes, since JSON cannot hold a name that is not UTF-8
    before: Version | None
    after: Version | None

    @property
    def path(self) -> str:
        return shown(self.name)

    @property
    def action(self) -> Action:
        """What this does as a step of a restoration."""
        if self.after is None:
            return Action.REMOVED
        return Action.RESTORED if self.before else Action.RECREATED


class Change(Struct, frozen=True, omit_defaults=True):
    files: tuple[FileChange, ...] = ()
    folders: tuple[FileChange, ...] = ()  # made, removed or given another mode
    uncovered: tuple[str, ...] = ()  # changed, but not saved; a folder ends with a slash

    def __bool__(self) -> bool:
        return bool(self.files or self.folders or self.uncovered)


class Mark(Struct, frozen=True, omit_defaults=True):
    """How things stood before a call: the whole workspace, or one file."""

    tree: str = ""
    name: bytes = b""  # absolute if the file is outside the workspace
    version: Version | None = None
    stamp: int = 0
    missing_folders: tuple[bytes, ...] = ()


class Conflict(Struct, frozen=True):
    path: str
    reason: str
    diff: str = ""  # from what the agent left to what someone else made of it


class Restoration(Struct, frozen=True):
    """Steps that each lead from what is there now, `before`, to what will be, `after`."""

    files: tuple[FileChange, ...]
    folders: tuple[FileChange, ...]
    conflicts: tuple[Conflict, ...]
    uncovered: tuple[str, ...]


def shown(name: bytes) -> str:
    return printable_path(os.fsdecode(name))


def folders_above(name: bytes) -> list[bytes]:
    """Outermost first, without the root."""
    parts = name.split(b"/")
    return [b"/".join(parts[:depth]) for depth in range(1, len(parts))]
