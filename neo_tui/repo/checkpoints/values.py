"""The value types of checkpoints. Each can be stored as JSON and is valid in any process."""

import os
import stat
from collections.abc import Iterable, Sequence
from enum import StrEnum, auto

from msgspec import Struct
from msgspec.structs import replace

from neo_tui.config.format import printable_path

ONLY_COPY = "may be the only copy"


class FileVersion(Struct, frozen=True, array_like=True, omit_defaults=True):
    mode: int  # with the bits that tell a file from a link or a folder
    digest: str = ""  # of the copy, else equal to `link`; none for a folder or an unsaved file
    attributes: str = ""  # the digest of its owner and extended attributes, if they are unusual
    link: str = ""  # the key of a hard link to it, if it has other names or was not copied

    @property
    def is_folder(self) -> bool:
        return stat.S_ISDIR(self.mode)

    @property
    def is_copied(self) -> bool:
        return self.digest not in ("", self.link)


def is_same_version(one: FileVersion | None, other: FileVersion | None) -> bool:
    """Return whether two versions have the same mode and content, however each was saved."""
    if one is None or other is None:
        return one is other
    if one.mode != other.mode:
        return False
    if one.link and one.link == other.link and not (one.is_copied and other.is_copied):
        return True
    return one.digest == other.digest


class RestoreAction(StrEnum):
    RESTORED = auto()
    REMOVED = auto()
    RECREATED = auto()


class FileChange(Struct, frozen=True):
    name: bytes  # from the root; bytes, since JSON cannot hold a name that is not UTF-8
    before: FileVersion | None
    after: FileVersion | None

    @property
    def path(self) -> str:
        return display_path(self.name)

    @property
    def action(self) -> RestoreAction:
        """What this change does as a step of a restore."""
        if self.after is None:
            return RestoreAction.REMOVED
        return RestoreAction.RESTORED if self.before else RestoreAction.RECREATED


class UncertainFiles(Struct, frozen=True):
    """Files of a change that undo skips unless the user selects them."""

    reason: str
    names: tuple[bytes, ...]


class ChangeSet(Struct, frozen=True, omit_defaults=True):
    files: tuple[FileChange, ...] = ()
    folders: tuple[FileChange, ...] = ()  # made, removed or given another mode
    uncovered: tuple[str, ...] = ()  # changed, but not saved; a folder ends with a slash
    lost: tuple[str, ...] = ()  # those of `uncovered` whose earlier content may be gone for good
    doubts: tuple[UncertainFiles, ...] = ()

    def __bool__(self) -> bool:
        return bool(self.files or self.folders or self.uncovered)

    @property
    def inverse(self) -> "ChangeSet":
        files, folders = (
            tuple(FileChange(step.name, step.after, step.before) for step in steps)
            for steps in (self.files, self.folders)
        )
        return ChangeSet(files, folders)

    def with_uncertain(self, reason: str, names: Iterable[bytes]) -> "ChangeSet":
        """Return this change with those of its files that are among `names` marked uncertain."""
        doubted = tuple(sorted({file.name for file in self.files}.intersection(names)))
        return (
            replace(self, doubts=(*self.doubts, UncertainFiles(reason, doubted)))
            if doubted
            else self
        )

    def without(self, known: Sequence["ChangeSet"]) -> "ChangeSet":
        """Return this change minus the `known` changes, which were made during it."""
        left = {it.name: it.after for change in known for it in (*change.files, *change.folders)}

        def rest(steps: tuple[FileChange, ...]) -> tuple[FileChange, ...]:
            since = (replace(it, before=left.get(it.name, it.before)) for it in steps)
            return tuple(step for step in since if not is_same_version(step.before, step.after))

        paths = {display_path(name) for name in left}.union(*(change.uncovered for change in known))
        uncovered = tuple(path for path in self.uncovered if path not in paths)
        lost = tuple(path for path in self.lost if path not in paths)
        change = ChangeSet(rest(self.files), rest(self.folders), uncovered, lost)
        for doubt in self.doubts:
            change = change.with_uncertain(doubt.reason, doubt.names)
        return change


class Checkpoint(Struct, frozen=True, omit_defaults=True):
    """The state of the whole workspace, or of one file, before a tool call."""

    tree: str = ""
    name: bytes = b""  # absolute if the file is outside the workspace
    version: FileVersion | None = None
    stamp: int = 0
    missing_folders: tuple[bytes, ...] = ()
    taken: int = 0  # in nanoseconds, by the clock that stamps files


class RestoreConflict(Struct, frozen=True):
    path: str
    reason: str
    diff: str = ""  # from what the agent left to what someone else made of it


class RestorePlan(Struct, frozen=True):
    """The steps of a restore. Each leads from the current version, `before`, to `after`."""

    files: tuple[FileChange, ...]
    folders: tuple[FileChange, ...]
    conflicts: tuple[RestoreConflict, ...]
    uncovered: tuple[str, ...]
    doubts: dict[str, str] = {}  # the reason, by the path of the file


def display_path(name: bytes) -> str:
    return printable_path(os.fsdecode(name))


def format_path_list(paths: Sequence[str], most: int = 3) -> str:
    named = ", ".join(paths[:most])
    return f"{named} and {len(paths) - most:,} more" if len(paths) > most else named


def restore_unit(path: str) -> str:
    """Return what is restored or left as one: the file, or the whole `.git` folder it is in."""
    above, git, _ = f"/{path}".partition("/.git/")
    return (above + git)[1:]


def parent_folders(name: bytes) -> list[bytes]:
    """Return a path's parent folders, outermost first, without the root."""
    parts = name.split(b"/")
    return [b"/".join(parts[:depth]) for depth in range(1, len(parts))]
