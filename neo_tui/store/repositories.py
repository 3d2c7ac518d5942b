"""Give each repository an id, and recognise it after its folder is renamed."""

import os
import sys
from pathlib import Path

from neo_tui.config.paths import Project
from neo_tui.store.database import Database, transaction

_AT_FDCWD, _STATX_BTIME, _STATX_BYTES, _BTIME_FIELD = -100, 0x800, 256, slice(80, 92)


def repository_id(db: Database, project: Project) -> int:
    """Return the id of the project's repository, and update its stored paths if it has moved."""
    path = valid_utf8(project.repository)
    try:
        identity = _folder_identity(project.repository)
    except OSError:  # It was deleted while neo was open in it. The session must still be saved.
        last_here = "SELECT identity FROM repositories WHERE path = ? ORDER BY id DESC"
        (identity,) = db.execute(last_here, (path,)).fetchone() or (path,)
    here = {"path": path, "identity": identity}
    known = "SELECT id, path FROM repositories WHERE identity = :identity"
    row = db.execute(known, here).fetchone()
    if row is None or row["path"] != here["path"]:
        with transaction(db):
            db.execute(
                "INSERT OR IGNORE INTO repositories (path, identity) VALUES (:path, :identity)",
                here,
            )
            row = db.execute(known, here).fetchone()
            moved = {**here, "id": row["id"], "old": row["path"]}
            db.execute("UPDATE repositories SET path = :path WHERE id = :id", moved)
            db.execute(
                "UPDATE sessions SET cwd = :path || substr(cwd, length(:old) + 1)"
                " WHERE repository_id = :id AND instr(cwd || '/', :old || '/') = 1",
                moved,
            )
    return int(row["id"])


def repository_ids(db: Database, project: Project) -> list[int]:
    """Return the ids of every repository that has had this path, such as earlier clones."""
    repository_id(db, project)
    rows = db.execute(
        "SELECT id FROM repositories WHERE path = ?", (valid_utf8(project.repository),)
    )
    return [row["id"] for row in rows]


def repository_path(db: Database, id: int | None) -> str | None:
    row = db.execute("SELECT path FROM repositories WHERE id = ?", (id,)).fetchone()
    return row["path"] if row else None


def repository_condition(db: Database, project: Project) -> str:
    """Return an SQL condition that limits the column `repository_id` to this project."""
    return f"repository_id IN ({', '.join(map(str, repository_ids(db, project)))})"


def set_listed(db: Database, repository: Path, listed: bool) -> None:
    db.execute(
        "UPDATE repositories SET listed = ? WHERE path = ?", (listed, valid_utf8(repository))
    )


def listed_repositories(db: Database) -> list[Path]:
    """Return the repositories that neo was used in or told of, except those unlisted since."""
    rows = db.execute("SELECT DISTINCT path FROM repositories WHERE listed ORDER BY path")
    return [Path(path) for (path,) in rows]


def valid_utf8(text: Path | str) -> str:
    return str(text).encode(errors="replace").decode()


def _folder_identity(folder: Path) -> str:
    """Return the folder's inode and birth time, which survive a rename.

    With no birth time, return its path, since inodes alone get reused.
    """
    status = folder.stat()
    if sys.platform == "darwin":
        born = str(status.st_birthtime)
    else:
        import ctypes  # On Linux only statx knows the time of birth, and Python does not wrap it.

        statx = getattr(ctypes.CDLL(None), "statx", None)  # An old C library lacks it.
        found = ctypes.create_string_buffer(_STATX_BYTES)
        if statx is None or statx(_AT_FDCWD, bytes(folder), 0, _STATX_BTIME, found) != 0:
            return valid_utf8(folder)
        born = found.raw[_BTIME_FIELD].hex()
    return f"{status.st_ino}:{born}" if born.strip("0") else valid_utf8(folder)


def find_project(db: Database, folder: Path, repo: str) -> Project:
    """Find a repository by its path from `folder`, or else by its name in `neo repos`."""
    if not (path := folder / os.path.expanduser(repo)).exists():  # noqa: PTH111
        named = [each for each in listed_repositories(db) if each.name == repo]
        path = named[0] if len(named) == 1 else path
    return Project.at(path)
