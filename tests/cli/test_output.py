import json
from contextlib import closing

from benchmarks.inputs import save_session
from neo_tui.config.format import iso_time
from neo_tui.session.catalog import rename_session
from neo_tui.store.database import connect


def test_a_listing_as_json_is_plain_ascii_and_its_times_are_not_rounded_up(repo, neo):
    title, moment = 'Café "{id}" 100% \x7f\x9b', 1_800_000_000.9999
    with closing(connect()) as db:
        rename_session(db, save_session(db, repo.path, 4), title)
        db.execute("UPDATE sessions SET updated_at = ?", (moment,))
    printed = neo("sessions", "--json").stdout.strip()
    assert printed.isascii() and printed.isprintable()
    (session,) = json.loads(printed)
    assert (session["title"], session["updated_at"]) == (title, iso_time(moment))
