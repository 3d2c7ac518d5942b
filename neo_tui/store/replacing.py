"""Replace all that a damaged database holds, in one transaction.

Renaming a new file over it would leave other neo processes writing to the old one. SQLite's backup
API takes the ordinary write lock instead, so they wait, and then go on with the new content.
"""

import os
import shutil
import sqlite3
import struct
import time
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from io import BytesIO
from pathlib import Path
from typing import BinaryIO

from neo_tui.config.errors import NeoError
from neo_tui.store.database import MIGRATIONS, Database, database_path, is_damage
from neo_tui.store.salvage import HEADER_SIZE, PAGE_SIZE, Salvage


def replace_content(fill: Callable[[Database, Salvage], None]) -> Path:
    """Let `fill` copy what it can into an empty database, and make that the content.

    Return the path of a copy of the damaged file. If anything fails, the content is as it was.
    """
    path = database_path()
    kept = path.with_name(f"{path.name}.damaged-{time.strftime('%Y%m%d')}-{os.urandom(2).hex()}")
    # The file is closed last, since closing it drops this process's locks on it.
    with path.open("r+b", buffering=0) as file, closing(_empty()) as new, ExitStack() as undo:
        header, is_filled = file.read(HEADER_SIZE), False
        if not _can_be_written(path):
            undo.callback(os.pwrite, file.fileno(), header, 0)
            os.pwrite(file.fileno(), _blank_header(), 0)

        def after_step(status: int, *_: int) -> None:
            """The first step takes the write lock, so from then on the old content stands still."""
            nonlocal is_filled
            if status == sqlite3.SQLITE_BUSY:
                raise NeoError("Another process keeps the database locked. Try again.")
            if status == sqlite3.SQLITE_OK and not is_filled:
                with _copy(file, kept, undo) as copy, _copy_of_wal(path, kept, undo) as wal:
                    os.pwrite(copy.fileno(), header, 0)
                    fill(new, Salvage(copy, wal))
                is_filled = True
                undo.pop_all()  # From here on, an interruption may come after the commit.

        with closing(_open(path)) as old:
            new.backup(old, pages=1, progress=after_step)
            old.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    return kept


def _empty() -> Database:
    db = sqlite3.connect("", isolation_level=None)  # a temporary file with no name
    db.row_factory = sqlite3.Row
    db.executescript(f"PRAGMA page_size={PAGE_SIZE}; PRAGMA secure_delete=ON")
    for migration in MIGRATIONS:
        db.executescript(migration.read_text("utf-8"))
    db.execute(f"PRAGMA user_version={len(MIGRATIONS)}")
    return db


def _open(path: Path) -> Database:
    db = sqlite3.connect(path, timeout=30, isolation_level=None)
    db.execute("PRAGMA writable_schema=ON")  # It also has SQLite accept a file that was cut short.
    return db


def _can_be_written(path: Path) -> bool:
    with closing(_open(path)) as db:
        try:
            db.execute("PRAGMA schema_version")
        except sqlite3.DatabaseError as error:
            if is_damage(error):
                return False
            raise
    return True


def _blank_header() -> bytes:
    """Return a header that is just good enough for `_open`.

    It claims too many pages, so the file stays damaged for everyone else until the commit. Its
    schema version is random, so that a connection that is open notices the new schema.
    """
    start = struct.pack(">16sH6B", b"SQLite format 3", PAGE_SIZE, 2, 2, 0, 64, 32, 32)
    schema = struct.pack(">4xI8xII8xI", 2**31, int.from_bytes(os.urandom(3)), 4, 1)
    return (start + schema).ljust(HEADER_SIZE, b"\0")


def _copy(source: BinaryIO, target: Path, undo: ExitStack) -> BinaryIO:
    copy = os.fdopen(os.open(target, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o600), "r+b")
    undo.callback(target.unlink)
    undo.callback(copy.close)
    source.seek(0)
    shutil.copyfileobj(source, copy)
    copy.flush()
    os.fsync(copy.fileno())
    return copy


def _copy_of_wal(path: Path, kept: Path, undo: ExitStack) -> BinaryIO:
    with suppress(FileNotFoundError), Path(f"{path}-wal").open("rb") as wal:
        if wal.read(1):
            return _copy(wal, Path(f"{kept}-wal"), undo)
    return BytesIO()
