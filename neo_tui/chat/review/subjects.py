"""Load what there is to review: a branch, a turn's edits, a run's commit or a file.

Every call that makes a subject or reads from one blocks.
"""

import os
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing, suppress
from functools import partial
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from neo_tui.config.errors import NeoError
from neo_tui.config.format import pluralize
from neo_tui.config.paths import Project
from neo_tui.repo.changes import read_changes_or_uncommitted
from neo_tui.repo.checkpoints.checkpoints import Checkpoints
from neo_tui.repo.checkpoints.values import ChangeSet
from neo_tui.repo.diff import MAX_TEXT_MB, ChangedFile
from neo_tui.repo.files import list_files
from neo_tui.repo.git import Git, GitError
from neo_tui.runs import control
from neo_tui.runs.spec import read_spec
from neo_tui.store.database import connect

_SNIFFED_BYTES = 8_000  # as far as git looks


class ReviewSubject(Struct, frozen=True):
    title: str
    root: Path
    files: tuple[ChangedFile, ...]  # by path
    read: Callable[[str], bytes]  # any text file's new side; else a NeoError that says what it is
    list_paths: Callable[[], list[str]]
    is_working_tree: bool
    first: str = ""  # the file to open, if not the first that changed
    caveat: str = ""  # what is left out


def branch_subject(root: Path) -> ReviewSubject:
    changes = read_changes_or_uncommitted(root)
    base, left_out = changes.fork.base, changes.untracked_left_out
    title = "Uncommitted changes" if base == "HEAD" else f"Changes against {base}"
    caveat = f"Left out: {pluralize(left_out, 'more untracked file')}." if left_out else ""
    caveat = f"{changes.caveat} {caveat}".strip()
    return replace(
        _working_tree_subject(title, Project.at(root).root, changes.files), caveat=caveat
    )


def turn_subject(
    checkpoints: Checkpoints, changes: Sequence[ChangeSet], root: Path
) -> ReviewSubject:
    """Load the files that a turn changed, comparing how it found them with how they are now."""
    files, edited_since = checkpoints.diffs(changes)
    title = "The turn's edits and later ones" if edited_since else "The turn's edits"
    uncovered = sorted({path for change in changes for path in change.uncovered})
    caveat = f"Also changed, with no checkpoint: {', '.join(uncovered)}" if uncovered else ""
    return replace(_working_tree_subject(title, root, files), caveat=caveat)


def file_subject(root: Path, path: str | Path) -> ReviewSubject:
    return replace(_working_tree_subject("", root, ()), first=relative_name(root, path))


def commit_subject(
    root: Path, title: str, files: Iterable[ChangedFile], commit: str
) -> ReviewSubject:
    git = Git(root)
    paths = partial(git.records, "ls-tree", "-r", "--name-only", "--end-of-options", commit)
    return ReviewSubject(
        title, root, _sort_by_path(files), partial(_read_blob, git, commit), paths, False
    )


def relative_name(root: Path, path: str | Path) -> str:
    """Return a path as diffs and findings name it. One outside the root stays absolute."""
    whole = Path(os.path.normpath(root / path))
    with suppress(ValueError):
        return str(whole.relative_to(root))
    return str(whole)


def read_file(root: Path, name: str) -> bytes:
    path = root / name
    try:
        size = path.stat().st_size
        if not path.is_file():
            raise NeoError("This is a folder." if path.is_dir() else "This is not a regular file.")
        return _read_if_text(size, path.read_bytes)
    except (FileNotFoundError, NotADirectoryError, ValueError):
        raise NeoError("There is no such file.") from None
    except OSError as error:
        raise NeoError(f"This file cannot be read: {error.strerror}.") from None


def _read_blob(git: Git, commit: str, name: str) -> bytes:
    blob = ("--end-of-options", f"{commit}:{name}")
    try:
        size = int(git.run("cat-file", "-s", *blob))
        return _read_if_text(size, partial(git.run, "cat-file", "blob", *blob))
    except GitError:
        raise NeoError("There is no such file in this commit.") from None


def _read_if_text(size: int, read: Callable[[], bytes]) -> bytes:
    if size > MAX_TEXT_MB << 20:
        raise NeoError(f"At {size >> 20:,} MB, this file is past the limit of {MAX_TEXT_MB} MB.")
    if b"\0" in (content := read())[:_SNIFFED_BYTES]:
        raise NeoError(f"This is a binary file of {pluralize(size, 'byte')}.")
    return content


def _working_tree_subject(title: str, root: Path, files: Iterable[ChangedFile]) -> ReviewSubject:
    read, paths = partial(read_file, root), partial(list_files, root)
    return ReviewSubject(title, root, _sort_by_path(files), read, paths, True)


def _sort_by_path(files: Iterable[ChangedFile]) -> tuple[ChangedFile, ...]:
    return tuple(sorted(files, key=lambda file: file.path))


def run_subject(id: str) -> ReviewSubject:
    with closing(connect()) as db:
        files, start = control.diff(db, id), read_spec(db, id).start
    return commit_subject(Path(start.root), f"Run {id}", files, start.tip())
