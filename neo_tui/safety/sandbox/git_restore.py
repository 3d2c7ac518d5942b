"""Undo a command's changes to a git folder that could make git run a program."""

import os
import re
import shutil
import stat
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from msgspec import Struct

from neo_tui.repo.git import Git, GitError

MAX_BYTES = 50_000_000

_SETTINGS = ("config", "config.worktree")
_WATCHED = (*_SETTINGS, "commondir", "attributes", "git-rebase-todo")
_DATA_FOLDERS = ("objects", "refs", "logs", "lfs", "rr-cache")
# What everyday commands set, such as `git switch --track` and `git submodule update`.
_HARMLESS = re.compile(
    r"(?:user\.(?:name|email)|branch\..+\.(?:merge|rebase|description)|remote\..+\.fetch"
    r"|core\.(?:repositoryformatversion|filemode|bare|logallrefupdates|ignorecase|symlinks"
    r"|precomposeunicode|autocrlf)|pull\.(?:rebase|ff)|submodule\..+\.active)\n(?s:.*)"
    r"|(?:remote|submodule)\..+\.url\n(?:https://|ssh://\w|git@)\S+"
)


class _Entry(Struct, frozen=True):
    mode: int
    content: bytes  # of a link, where it leads


GitSnapshot = dict[Path, _Entry]


def snapshot_git(git_folders: Iterable[Path]) -> GitSnapshot:
    return {path: _read_entry(path) for folder in git_folders for path in _watched_files(folder)}


def restore_git(git_folders: Sequence[Path], before: GitSnapshot) -> list[Path]:
    """Restore or remove the unsafe files and return them. A copy of each change is kept."""
    after = snapshot_git(git_folders)
    changed = [
        path
        for path in sorted({*before, *after})  # A link goes before what lay beneath its name.
        if before.get(path) != after.get(path)
        and not _is_harmless(path, before.get(path), after.get(path))
    ]
    for path in changed:
        _restore(path, before.get(path))
    for path in changed:  # The user may have made the change while the command ran.
        if path in after and stat.S_ISREG(after[path].mode):
            copy, _ = tempfile.mkstemp(prefix=f"unapproved-{path.name[:50]}-", dir=git_folders[0])
            with os.fdopen(copy, "wb") as file:
                file.write(after[path].content)
    return changed


def _watched_files(folder: Path) -> Iterator[Path]:
    """Yield the files that can make git run a program, and all symlinks, which may fake them."""
    with suppress(FileNotFoundError):
        if not os.access(folder, os.R_OK | os.W_OK | os.X_OK):
            with suppress(PermissionError):  # It is another user's.
                folder.chmod(folder.stat().st_mode | stat.S_IRWXU)
        with os.scandir(folder) as listing:
            entries = {entry.name.casefold(): entry for entry in listing}
        for name, entry in entries.items():
            if entry.is_dir(follow_symlinks=False):
                if name not in _DATA_FOLDERS or "head" not in entries:
                    yield from _watched_files(Path(entry.path))
            elif entry.is_symlink() or name in _WATCHED or folder.name.casefold() == "hooks":
                yield Path(entry.path)


def _read_entry(path: Path) -> _Entry:
    mode, content = 0, b""
    with suppress(OSError):
        mode = path.lstat().st_mode
        if stat.S_ISLNK(mode):
            content = bytes(path.readlink())
        elif stat.S_ISREG(mode):
            with path.open("rb") as file:
                content = file.read(MAX_BYTES)
    return _Entry(mode, content)


def _is_harmless(path: Path, old: _Entry | None, new: _Entry | None) -> bool:
    if new is None:  # with its worktree or submodule, or at the end of a rebase
        return path.parent.name != "hooks" and not path.with_name("HEAD").exists()
    if not stat.S_ISREG(new.mode):
        return False
    if path.name in _SETTINGS:
        return _only_harmless_settings(path, old.content if old else b"", new.content)
    if path.name == "commondir":
        return path.parent.parent.name == "worktrees" and new.content.strip() == b"../.."
    if path.name == "git-rebase-todo":
        return _exec_lines(new) <= _exec_lines(old)
    return path.suffix == ".sample"


def _exec_lines(todo: _Entry | None) -> set[bytes]:
    return set(re.findall(rb"(?m)^\s*(?:x|exec)\s.*", todo.content if todo else b""))


def _only_harmless_settings(path: Path, old: bytes, new: bytes) -> bool:
    try:
        git = Git(Path("/"))  # Any repository's own settings may be the broken ones.
        was, now = (
            git.records("config", "--no-includes", "--list", "--file", "-", stdin=text)
            for text in (old, new)
        )
    except GitError:
        return False
    remotes = {".", *re.findall(r"(?m)^remote\.(.+)\.url$", "\n".join(now))}

    def matters(setting: str) -> bool:
        key, _, value = setting.partition("\n")
        tracks = re.fullmatch(r"branch\..+\.remote", key) and value in remotes
        new_submodule = key == "core.worktree" and not old and "modules" in path.parts
        return not (tracks or new_submodule or _HARMLESS.fullmatch(setting))

    return list(filter(matters, was)) == list(filter(matters, now))


def _restore(path: Path, old: _Entry | None) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    path.unlink(missing_ok=True)
    if old is None:
        return
    if path.parent.is_file():
        path.parent.unlink()
    path.parent.mkdir(parents=True, exist_ok=True)
    if stat.S_ISLNK(old.mode):
        path.symlink_to(os.fsdecode(old.content))
    else:
        path.write_bytes(old.content)
        path.chmod(stat.S_IMODE(old.mode))
