import json
import sqlite3
import stat
import subprocess
import sys
from contextlib import closing

import pytest

from neo_tui.config.errors import NeoError
from neo_tui.store.database import connect, database_path

WRITER = """
from pathlib import Path
from neo_tui.agent.messages import Prompt
from neo_tui.config.paths import Project
from neo_tui.session.store import SessionStore
from neo_tui.store.database import connect

log = SessionStore(connect(), Project.at(Path()), "opus")
for number in range(30):
    log.append([Prompt([], f"message {number}")])
"""


def test_the_file_is_private_and_in_wal_mode():
    with closing(connect()) as db:
        assert db.execute("PRAGMA journal_mode").fetchone()[0] == "wal"
        modes = {stat.S_IMODE(p.stat().st_mode) for p in database_path().parent.glob("neo.db*")}
    assert modes == {0o600}


def test_a_file_from_a_newer_neo_is_refused_untouched():
    database_path().parent.mkdir()
    with closing(sqlite3.connect(database_path())) as db:
        db.execute("PRAGMA user_version=999")
    before = database_path().read_bytes()
    with pytest.raises(NeoError, match="written by a newer neo"):
        connect()
    assert database_path().read_bytes() == before


def test_a_damaged_file_is_named(neo):
    database_path().parent.mkdir()
    database_path().write_text("not a database, " * 20)
    done = neo("sessions")
    assert (done.returncode, done.stderr) == (
        1,
        "neo: ~/neo/neo.db is damaged (file is not a database). "
        "Run `neo repair`, which saves all that can still be read.\n",
    )


@pytest.mark.slow
def test_ten_processes_create_it_and_write_at_once(repo, neo):
    writers = [subprocess.Popen([sys.executable, "-c", WRITER], cwd=repo.path) for _ in range(10)]
    assert [writer.wait() for writer in writers] == [0] * 10
    assert len(json.loads(neo("sessions", "--json").stdout)) == 10
    assert (
        len(json.loads(neo("sessions", "search", "message", "--limit", 999, "--json").stdout))
        == 300
    )
