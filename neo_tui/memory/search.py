"""Keep the notes' index, and rank notes by the words that they share with a query."""

import math
from collections import defaultdict
from collections.abc import Callable
from functools import cache
from pathlib import Path

from neo_tui.memory import meaning
from neo_tui.memory.notes import Note, Reach, notes_with
from neo_tui.store.database import Database
from neo_tui.store.words import fold, indexed_text, match_expression, terms_of, words_of

PAGE = 20
HOLDERS = 200  # of each word, the newest. A word that more notes hold says little about any.
_MOST_WORDS, _MOST_READ = 48, 4_000  # of a message
_FEW = 10  # So many notes may share a word, however few there are in all.
_COMMON_SHARE = 5  # A word in more than one of so many notes is common.
_BLEND = 60  # the usual constant of reciprocal rank fusion


def index(db: Database, note: Note, remove: bool = False) -> None:
    text = indexed_text(note.searchable)
    db.execute(
        "INSERT INTO note_words (note_words, rowid, text, scope) VALUES (?, ?, ?, ?)",
        ("delete" if remove else None, note.number, text, f"r{note.repository_id or 0}"),
    )


def search_notes(
    db: Database, reach: Reach, query: str, warn: Callable[[str], None], limit: int = PAGE
) -> list[Note]:
    """Best first. With the `embeddings` extra, the first search of a process takes a second."""
    if not (terms := terms_of(query)):
        return []
    terms = [term for term in terms if fold(term) not in _common_words()] or terms
    most = max(HOLDERS, limit)
    holders = [_holders(db, reach, [term], most) for term in terms]
    with_all = _holders(db, reach, terms, most) if len(terms) > 1 else []
    by_words = [*dict.fromkeys([*with_all, *_ranked(holders, most)])]
    by_words = by_words or _holders(db, reach, terms, most, prefixes=True)
    scores: dict[int, float] = defaultdict(float)
    for ranking in (by_words, meaning.nearest(db, reach, query, warn)):
        for rank, number in enumerate(ranking):
            scores[number] += 1 / (_BLEND + rank)
    return notes_with(db, "number", sorted(scores, key=lambda number: -scores[number])[:limit])


def relevant_notes(db: Database, reach: Reach, message: str, limit: int) -> list[Note]:
    """Those that share a telling word with a message: one that is rare in prose and in notes."""
    condition, values = reach.condition()
    counting = f"SELECT count(*) FROM (SELECT 1 FROM notes WHERE {condition} LIMIT ?)"
    if not (count := db.execute(counting, (*values, HOLDERS * _COMMON_SHARE)).fetchone()[0]):
        return []
    words = [
        word
        for word in words_of(message[:_MOST_READ])
        if len(word) > 1 and fold(word) not in _common_words()
    ]
    most = max(_FEW, count // _COMMON_SHARE)
    holders = [_holders(db, reach, [word], most + 1) for word in words[:_MOST_WORDS]]
    telling = [numbers for numbers in holders if len(numbers) <= most]
    return notes_with(db, "number", _ranked(telling, most)[:limit])


def _holders(
    db: Database, reach: Reach, terms: list[str], limit: int, prefixes: bool = False
) -> list[int]:
    """The newest notes that hold all of the terms."""
    condition, values = reach.condition()
    scopes = " OR ".join(f"r{scope or 0}" for scope in reach.scopes)
    rows = db.execute(
        "SELECT number FROM note_words CROSS JOIN notes ON number = note_words.rowid"
        f" WHERE note_words MATCH ? AND {condition} ORDER BY note_words.rowid DESC LIMIT ?",
        (f"scope:({scopes}) AND text:({match_expression(terms, prefixes)})", *values, limit),
    )
    return [number for (number,) in rows]


def _ranked(holders: list[list[int]], most: int) -> list[int]:
    """A note scores for each word that it holds, and more for a rarer one."""
    scores: dict[int, float] = defaultdict(float)
    for numbers in holders:
        for number in numbers:
            scores[number] += math.log1p(most / len(numbers))
    return sorted(scores, key=lambda number: (-scores[number], -number))


@cache
def _common_words() -> frozenset[str]:
    return frozenset(Path(__file__).with_name("common_words.txt").read_text("utf-8").split())
