"""The format of the database, as numbered steps. Add a file; never edit a released one."""

from pathlib import Path

MIGRATIONS = sorted(Path(__file__).with_name("formats").glob("[0-9]*.sql"))
