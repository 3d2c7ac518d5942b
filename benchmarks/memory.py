"""Search and recall among 50,000 notes."""

from collections.abc import Iterator
from contextlib import closing
from functools import partial

from benchmarks.inputs import WORDS, shared_repository, words
from benchmarks.stopwatch import Row, command, milliseconds, p95
from neo_tui.config.paths import Project
from neo_tui.memory.notes import NoteFilter
from neo_tui.memory.search import find_notes, recall_notes
from neo_tui.memory.writer import user_note_writer
from neo_tui.store.database import connect


def rows() -> Iterator[Row]:
    place, figures = Project.at(shared_repository(100).path), []
    with closing(connect()) as db:
        writer = user_note_writer(db, place)
        for count in (50, 49_950):
            notes = [writer.write(content=words(25)) for _ in range(count)]
            queries = [*WORDS[:3], " ".join(WORDS[:3]), *(words(n) for n in (1, 2, 3, 6) * 15)]
            searches = (partial(find_notes, place, query, print) for query in queries)
            recalls = (
                partial(recall_notes, db, NoteFilter.of(db, place), words(40)) for _ in range(20)
            )
            figures.append(
                {
                    "search, p95": p95(map(milliseconds, searches)),
                    "recall for a message of 40 words, p95": p95(map(milliseconds, recalls)),
                    "forget a note": milliseconds(partial(writer.forget, notes[0].id)),
                    "`neo memory search`": command("memory", "search", WORDS[0], cwd=place.cwd),
                }
            )
    small, large = figures
    for name in small:
        goal = 20 if name == "search, p95" else 0
        yield f"{name}, 50; 50,000 notes", (small[name], large[name]), "ms", goal
