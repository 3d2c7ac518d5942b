"""A database of every format that neo has written still opens whole."""

import json
import shutil
from contextlib import closing
from typing import get_args

import pytest

from harness.old_database import FORMATS
from neo_tui.memory.notes import NoteFilter, list_notes
from neo_tui.runs.spec import read_progress, read_spec
from neo_tui.runs.store import list_step_runs
from neo_tui.session.entries import Entry, decode_entry
from neo_tui.store.database import MIGRATIONS, connect, database_path

# A sample is named after its format, and then the version of neo that first wrote all its entries.
CURRENT = max(FORMATS.glob(f"{len(MIGRATIONS)}-*.db"), default=None)


def install(sample):
    database_path().parent.mkdir()
    shutil.copyfile(sample, database_path())
    return closing(connect())


def entries_in(db):
    return [decode_entry(body) for (body,) in db.execute("SELECT body FROM entries")]


def test_the_current_format_has_a_sample_with_every_kind_of_entry():
    assert CURRENT, "Run `python -m harness.old_database`, and commit what it writes."
    with install(CURRENT) as db:
        assert set(map(type, entries_in(db))) == set(get_args(Entry))


@pytest.mark.parametrize("sample", sorted(FORMATS.glob("*.db")), ids=lambda path: path.name)
def test_a_sample_opens_whole_and_its_session_goes_on(sample, neo, model):
    def printed(*arguments):
        done = neo(*arguments, "--json")
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    with install(sample) as db:
        assert db.execute("PRAGMA integrity_check").fetchone()[0] == "ok"
        assert db.execute("PRAGMA journal_mode").fetchone()[0] == "wal"
        assert entries_in(db) and not db.execute("PRAGMA foreign_key_check").fetchall()
        *pipelines, run = printed("runs")
        for each in pipelines:
            assert read_spec(db, each["id"]).pipeline.main.steps["settle"].repeat.at_most == 3
            (step,) = list_step_runs(db, each["id"])
            assert read_spec(db, step.id).step.parent_id == each["id"]
            assert "Write cart" in printed("reports", each["id"])["report"]
        assert read_spec(db, run["id"]).order.goal == "Add a greeting"
        assert read_progress(db, run["id"]).is_set_up
        (note,) = list_notes(
            db, NoteFilter(tuple(id for (id,) in db.execute("SELECT id FROM repositories")))
        )
        assert note.content == "The shop sells walruses and seals"
    assert "hello.txt" in printed("reports", run["id"])["report"]
    assert [each["question"] for each in printed("decision", "list")] == ["Ship today?"]
    held = (len(pipelines), len(printed("schedule", "list")), len(printed("webhooks")))
    assert held == ((1, 1, 1) if int(sample.stem.partition("-")[0]) >= 10 else (0, 0, 0))
    assert printed("cost")["all_time"]["usd"] > 0 and printed("logs")
    (session,) = printed("sessions", "--all")
    assert printed("sessions", "search", "cafe")[0]["session_id"] == session["id"]
    assert "The walruses are listed." in neo("sessions", "show", session["id"]).stdout
    model.script("Welcome back")
    assert printed("-p", "Go on", "--resume", session["id"])["text"] == "Welcome back"
    assert "These are the docs." in str(model.requests[-1]) and model.stale == 0
