"""A damaged database is named as such, and `neo repair` saves what can be read."""

import json
import random
import shutil
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from neo_tui.agent.messages import Prompt, Reply, text_block
from neo_tui.config.errors import NeoError
from neo_tui.config.paths import Project
from neo_tui.session import recovery
from neo_tui.session.entries import SessionHeader
from neo_tui.session.recovery import find_damage, recover_database
from neo_tui.session.search import search
from neo_tui.session.store import SessionNotSaved, SessionStore
from neo_tui.store.database import connect, database_path
from neo_tui.store.locks import FileLock

PAGE = 4_096
FORMATS = Path(__file__).with_name("formats")
KILLED = """
import os, sqlite3, sys
from neo_tui.session import recovery

class Dying(sqlite3.Connection):
    def backup(self, target, pages, progress):
        def step(status, left, total):
            progress(status, left, total)
            if left == 1:
                os.kill(os.getpid(), 9)
        super().backup(target, pages=pages, progress=step)

connect = sqlite3.connect
sqlite3.connect = lambda *args, **more: connect(*args, **more, factory=Dying)
recovery.recover_database()
"""


def exchange(word, size=300):
    text = f"{word} " + "lorem " * (size // 6)
    return [Prompt([text_block(text)], text), Reply([text_block("Noted")], "claude-opus-4-5")]


@pytest.fixture
def session(repo):
    """The id of a long session, in a database that also has a row of nearly every kind."""
    database_path().parent.mkdir()
    shutil.copy(FORMATS / "10-0.1.0.db", database_path())
    with closing(connect()) as db, closing(SessionStore(db, Project.at(repo.path), "opus")) as log:
        log.append([SessionHeader("Be brief.", [], str(repo.path)), *exchange("huge", 30_000)])
        for number in range(200):
            log.append(exchange(f"word{number}"))
    return log.id


def rows():
    with closing(connect()) as db:
        tables = "SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT LIKE '%words%'"
        return {
            name: {tuple(row) for row in db.execute(f"SELECT * FROM {name}")}
            for (name,) in db.execute(tables).fetchall()
        }


def root_of(table):
    with closing(connect()) as db:
        query = "SELECT rootpage FROM sqlite_master WHERE name = ?"
        return db.execute(query, (table,)).fetchone()[0]


def page_with(text):
    return database_path().read_bytes().index(text) // PAGE + 1


def overwrite(page, content=bytes(PAGE), at=0):
    with database_path().open("r+b") as file:
        file.seek((page - 1) * PAGE + at)
        file.write(content)


def cut_last_page():
    content = database_path().read_bytes()
    database_path().write_bytes(content[: -PAGE - 100])


def break_index():
    with closing(connect()) as db:
        db.execute("UPDATE words_data SET block = x'ffffffffffffffff' WHERE id > 1")


def garble(text, at):
    overwrite(1, b"\xd1\xff", at=database_path().read_bytes().index(text) + at)


HARMLESS = {
    "a table's name": lambda: garble(b"CREATE TABLE webhooks", at=-6),
    "a column's name": lambda: garble(b"decision_id", at=1),
    "header": lambda: overwrite(1, b"not a database, " * 6),
    "first page": lambda: overwrite(1),
    "inner page": lambda: overwrite(root_of("entries")),
    "index page": lambda: overwrite(root_of("sessions_by_age")),
    "search index": break_index,
}
HARMFUL = {"cut short": cut_last_page, "messages": lambda: overwrite(page_with(b"word100 lorem"))}


@pytest.mark.parametrize("damage", HARMLESS.values(), ids=HARMLESS)
def test_every_row_comes_back_when_only_the_structure_is_damaged(session, damage):
    before = rows()
    damage()
    damaged = database_path().read_bytes()
    done = recover_database()
    assert done.kept.read_bytes() == damaged and done.kept.stat().st_mode & 0o777 == 0o600
    assert find_damage() is None
    assert rows() == before
    with closing(connect()) as db:
        assert [hit.session_id for hit in search(db, "word150")] == [session]
        assert db.execute("SELECT * FROM note_words WHERE note_words MATCH 'seals'").fetchall()


@pytest.mark.parametrize("name", ["header", "search index", "cut short", "messages"])
def test_a_command_that_meets_damage_names_the_remedy(session, neo, name):
    (HARMLESS | HARMFUL)[name]()
    command = ("search", "word3") if name == "search index" else ("show", session)
    met = neo("sessions", *command)
    assert (met.returncode, met.stderr.count("\n")) == (1, 1)
    assert "neo.db is damaged" in met.stderr and "Run `neo repair`" in met.stderr
    said = neo("repair").stdout
    assert "kept as ~/neo/neo.db.damaged-" in said
    assert ("Nothing was lost." in said) == (name in HARMLESS)
    assert "word3" in neo("sessions", *command).stdout
    assert json.loads(neo("repair", "--json").stdout)["damaged"] is False


def test_a_bad_page_costs_only_its_own_rows(session):
    before = rows()
    HARMFUL["messages"]()
    losses = recover_database().losses
    lost = before["entries"] - rows()["entries"]
    assert 0 < len(lost) < 12 and any("word100 " in row[4] for row in lost)
    assert f"Session {session} lost some of its messages" in losses[1]


def test_a_message_whose_end_was_garbled_is_found_and_dropped(session, neo):
    content = database_path().read_bytes()
    overwrite(1, bytes(50), at=content.index(b"lorem " * 500) + 100)
    assert "Run `neo repair`" in neo("sessions", "show", session).stderr
    assert find_damage() == "a row of entries is garbled"
    assert session in recover_database().losses[1]


@pytest.mark.parametrize("table", ["sessions", "repositories", "opening"])
async def test_a_session_that_lost_its_start_can_be_resumed(session, model, open_chat, table):
    overwrite(page_with(b"Be brief.") if table == "opening" else root_of(table))
    recover_database()
    model.script("Still here")
    await (driver := open_chat(session)).say("Hello?")
    assert driver.receipt.outcome == "completed" and "word199" in str(model.requests[0])


def test_a_run_that_lost_its_order_is_named(session, neo):
    overwrite(page_with(b'Add a greeting", "criteria'))
    assert "lost its order" in neo("repair").stdout
    assert neo("runs", "--json").returncode == 0


def test_an_older_format_is_recovered_into_the_current_one():
    database_path().parent.mkdir()
    shutil.copy(FORMATS / "5.db", database_path())
    before = rows()
    shutil.copy(FORMATS / "5.db", database_path())
    HARMLESS["header"]()
    assert recover_database().losses == []
    assert rows() == before


@pytest.mark.slow
def test_any_one_bad_page_leaves_a_sound_database(session):
    sound, chance = database_path().read_bytes(), random.Random(1)
    messages = rows()["entries"]
    for page in chance.sample(range(1, len(sound) // PAGE + 1), 15):
        database_path().write_bytes(sound)
        at = chance.choice([0, 8, 2_000])
        overwrite(page, chance.randbytes(PAGE - at), at)
        recover_database()
        assert find_damage() is None, page
        assert len(messages - rows()["entries"]) < 40, page


def test_an_open_session_goes_on_and_saves_what_it_held(session, repo, neo):
    root = root_of("entries")
    with (
        closing(connect()) as db,
        closing(SessionStore.reopen(db, Project.at(repo.path), session)) as log,
    ):
        with closing(connect()) as other:  # Only the write-ahead log has this.
            other.execute("UPDATE sessions SET title = 'Renamed' WHERE id = ?", (session,))
        seek = f"seek={root - 1}"  # In another process: closing the file here would drop our locks.
        command = ["dd", "if=/dev/zero", f"of={database_path()}", "bs=4096", "count=1", seek]
        subprocess.run([*command, "conv=notrunc"], check=True, capture_output=True)
        with pytest.raises(SessionNotSaved):
            log.append(exchange("unsaved"))
        assert neo("repair").returncode == 0
        log.append([])
    assert "Renamed" in neo("sessions", "search", "unsaved").stdout
    assert find_damage() is None


def test_nobody_writes_while_the_rows_are_copied(session, monkeypatch):
    break_index()
    copy, seen = recovery._copy_rows, []

    def copy_beside_a_writer(*args):
        write = "import sqlite3, sys; sqlite3.connect(sys.argv[1], 0).execute('DELETE FROM typed')"
        command = [sys.executable, "-c", write, database_path()]
        seen.append(subprocess.run(command, capture_output=True, text=True).stderr)
        copy(*args)

    monkeypatch.setattr(recovery, "_copy_rows", copy_beside_a_writer)
    recover_database()
    assert "database is locked" in seen[0]


@pytest.mark.parametrize("name", ["header", "search index"])
@pytest.mark.parametrize("error", [KeyboardInterrupt(), sqlite3.OperationalError("disk is full")])
def test_an_interrupted_recovery_changes_nothing(session, monkeypatch, name, error):
    def fail(_):
        raise error

    HARMLESS[name]()
    damaged = database_path().read_bytes()
    monkeypatch.setattr(recovery, "_rebuild_indexes", fail)
    with pytest.raises((KeyboardInterrupt, NeoError)):
        recover_database()
    assert database_path().read_bytes() == damaged
    assert not list(database_path().parent.glob("*damaged*"))


@pytest.mark.parametrize("name", ["header", "inner page"])
def test_a_recovery_that_is_killed_just_before_its_end_can_be_repeated(session, name):
    before = rows()
    HARMLESS[name]()
    assert subprocess.run([sys.executable, "-c", KILLED]).returncode == -signal.SIGKILL
    assert recover_database()
    assert rows() == before


def test_text_that_is_no_longer_utf8_is_damage_too(session):
    with closing(connect()) as db:
        db.execute("UPDATE notes SET content = CAST(x'41ff' AS TEXT)")
    assert find_damage() == "Could not decode to UTF-8 column 'content'"
    assert "notes" in recover_database().losses[0]


def test_one_recovery_runs_at_a_time(session):
    with (
        closing(FileLock("recovery", "")),
        pytest.raises(NeoError, match="Another neo is recovering"),
    ):
        recover_database()


@pytest.mark.slow
def test_the_doctor_finds_damage_and_repairs_it(session, neo, monkeypatch, tmp_path):
    def check(*flags):
        checks = json.loads(neo("doctor", "--json", *flags).stdout)
        return next(each for each in checks if each["name"] == "database")

    monkeypatch.setenv("PATH", str(tmp_path))  # So that --fix can install nothing.
    break_index()
    assert (check()["status"], check()["remedy"]) == ("failed", "neo repair")
    assert check("--fix")["status"] == "ok"
