"""Whatever a session holds, each of its words finds it, until it is deleted."""

from contextlib import closing

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from neo_tui.agent.messages import Reply, text_block
from neo_tui.config.paths import Project
from neo_tui.session.entries import SessionHeader
from neo_tui.session.manage import delete_session
from neo_tui.session.search import search
from neo_tui.session.store import SessionStore
from neo_tui.store.database import connect

LETTERS = ["a", "B", "get", "User", "HTTP", "7", "é", "e\u0301", "ß", "İ", "ı", "ς", "Σ", "й", "ﬁ"]
LETTERS += ["数据", "한", "が", "ก้", "हि", "ǅ", "Ａ", "AND", "NEAR"]
SIGNS = [*"\"'*-+^:(){}._/\\", "\0", "👩‍💻", "²"]
words = st.tuples(
    st.lists(st.sampled_from(LETTERS + SIGNS), max_size=2),
    st.lists(st.sampled_from(LETTERS), min_size=1, max_size=3),
    st.lists(st.sampled_from(LETTERS + SIGNS), max_size=2),
).map(lambda parts: "".join(piece for part in parts for piece in part))


@pytest.fixture
def db():
    with closing(connect()) as db:
        yield db


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(words, min_size=1, max_size=4))
def test_each_word_finds_its_message_until_the_session_is_deleted(db, repo, said):
    with closing(SessionStore(db, Project.at(repo.path), "opus")) as log:
        log.append([SessionHeader("", [], ""), Reply([text_block(" ".join(said))])])
    try:
        for query in said:
            (hit,) = search(db, query)
            assert hit.session_id == log.id and hit.marks, query
    finally:
        delete_session(db, log.id)
    assert db.execute("SELECT count(*) FROM words WHERE words MATCH 'r1'").fetchone()[0] == 0
