"""Number the repositories, and know one again after its folder is renamed."""

import sys
from pathlib import Path

from neo_tui.config.paths import Place
from neo_tui.store.database import Database, transaction

_AT_FDCWD, _STATX_BTIME, _STATX_BYTES, _BTIME_FIELD = -100, 0x800, 256, slice(80, 92)


def repository_id(db: Database, place: Place) -> int:
    path, identity = storable(place.repository), _identity(place.repository)
    best = (
        "SELECT id, path, identity FROM repositories WHERE identity = :identity OR path = :path"
        " ORDER BY identity = :identity DESC, id DESC"
    )
    wanted = {"path": path, "identity": identity}
    row = db.execute(best, wanted).fetchone()
    if row and (row["path"], row["identity"]) == (path, identity):
        return int(row["id"])
    with transaction(db):
        if not (row := db.execute(best, wanted).fetchone()):
            added = "INSERT INTO repositories (path, identity) VALUES (:path, :identity)"
            return db.execute(added, wanted).lastrowid or 0
        moved = {**wanted, "id": row["id"], "old": row["path"]}
        db.execute(
            "UPDATE repositories SET path = :path, identity = :identity WHERE id = :id", moved
        )
        db.execute(
            "UPDATE sessions SET cwd = :path || substr(cwd, length(:old) + 1)"
            " WHERE repository_id = :id AND instr(cwd || '/', :old || '/') = 1",
            moved,
        )
    return int(row["id"])


def storable(path: Path) -> str:
    return str(path).encode(errors="replace").decode()


def _identity(folder: Path) -> str:
    """A rename keeps both. The inode alone would not do: a deleted folder's is soon reused."""
    status = folder.stat()
    if sys.platform == "darwin":
        born = str(status.st_birthtime)
    else:
        import ctypes  # On Linux only statx knows the time of birth, and Python does not wrap it.

        found = ctypes.create_string_buffer(_STATX_BYTES)
        ctypes.CDLL(None).statx(_AT_FDCWD, bytes(folder), 0, _STATX_BTIME, found)
        born = found.raw[_BTIME_FIELD].hex()
    return f"{status.st_ino}:{born}" if born.strip("0") else storable(folder)
