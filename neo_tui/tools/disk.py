"""Read a file without hanging or filling memory, and write one without risking what it holds."""

import os
import shutil
import stat
import tempfile
from pathlib import Path

from neo_tui.tools.tool import ToolError

MAX_BYTES = 10_000_000
MAX_SIZE = f"{MAX_BYTES // 1_000_000} MB"
SNIFF_BYTES = 8_000  # as far as git looks


def read_start(path: Path, limit: int = MAX_BYTES) -> tuple[bytes, int]:
    """The first bytes of a regular file, and the size of all of it."""
    try:
        status = path.stat()
    except FileNotFoundError:
        raise ToolError(f"{path} does not exist. Find the right path with glob.") from None
    if stat.S_ISDIR(status.st_mode):
        raise ToolError(f"{path} is a folder. List its files with glob.")
    if not stat.S_ISREG(status.st_mode):
        raise ToolError(f"{path} is a pipe, a socket or a device, not a regular file.")
    with path.open("rb") as file:
        return file.read(limit), status.st_size


def require_text(path: Path, content: bytes) -> None:
    if b"\0" in content[:SNIFF_BYTES]:
        raise ToolError(f"{path} is binary or UTF-16, not UTF-8 text. Use bash to work on it.")


def write(path: Path, content: bytes) -> None:
    """Keep the file's mode, owner and links. If this fails, the file is as it was."""
    try:
        if not path.exists():
            _create(path, content)
        elif _is_replaceable(path):
            _replace(path, content)
        else:
            _overwrite(path, content)
    except OSError as error:
        raise ToolError(f"Cannot write {path}: {error.strerror}.") from None


def _create(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.touch(exist_ok=False)
    try:
        path.write_bytes(content)
    except OSError:
        path.unlink()
        raise


def _is_replaceable(path: Path) -> bool:
    """Whether a new file, renamed over this one, could pass for it."""
    status = path.stat()
    return (
        status.st_nlink == 1
        and (status.st_uid, status.st_gid) == (os.geteuid(), os.getegid())
        and status.st_dev == path.parent.stat().st_dev  # not mounted by itself into a container
        and os.access(path, os.W_OK)
        and os.access(path.parent, os.W_OK)
    )


def _replace(path: Path, content: bytes) -> None:
    descriptor, name = tempfile.mkstemp(prefix=".neo-", dir=path.parent)
    draft = Path(name)
    try:
        with os.fdopen(descriptor, "wb") as file:
            file.write(content)
        os.chown(draft, -1, os.getegid())  # A new file may take its folder's group.
        shutil.copystat(path, draft)
        draft.touch()  # Build tools go by the time, which was copied too.
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def _overwrite(path: Path, content: bytes) -> None:
    """Grow the file first, so that a full disk strikes before any old byte is touched."""
    size = path.stat().st_size
    try:
        with path.open("ab") as file:
            file.write(content[size:])
    except OSError:
        os.truncate(path, size)
        raise
    with path.open("r+b") as file:
        file.write(content[:size])
        file.truncate(len(content))
