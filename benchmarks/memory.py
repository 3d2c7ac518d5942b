"""Search and recall among 50,000 notes."""

import tempfile
from collections.abc import Iterator
from contextlib import closing
from functools import partial
from pathlib import Path

from benchmarks.inputs import WORDS, repository, words
from benchmarks.stopwatch import Row, command, milliseconds, p95
from neo_tui.config.paths import Place
from neo_tui.memory.notes import Reach
from neo_tui.memory.recall import recall
from neo_tui.session.notebook import look_up, person_at
from neo_tui.store.database import connect


def rows() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder, closing(connect()) as db:
        place = Place.at(repository(Path(folder), 50).path)
        writer = person_at(db, place)
        notes = [writer.write(content=words(25)) for _ in range(50_000)]
        queries = [*WORDS[:3], " ".join(WORDS[:3]), *(words(n) for n in (1, 2, 3, 6) * 15)]
        searches = (partial(look_up, place, query, print) for query in queries)
        yield "memory search, 50,000 notes (p95)", p95(map(milliseconds, searches)), "ms"
        recalls = (partial(recall, db, Reach.of(db, place), words(40)) for _ in range(20))
        yield "recall for a message of 40 words (p95)", p95(map(milliseconds, recalls)), "ms"
        yield "forget a note", milliseconds(lambda: writer.forget(notes[0].id)), "ms"
        yield "`neo memory search`", command("memory", "search", WORDS[0], cwd=place.cwd), "ms"
