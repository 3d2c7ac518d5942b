"""Keep the search index, and search it."""

import re
import unicodedata
from collections.abc import Callable
from itertools import islice
from typing import NamedTuple

from neo_tui.config.paths import Place
from neo_tui.session.entries import Entry, decode_entry, kind_of
from neo_tui.session.events import Recorded
from neo_tui.session.words import searchable_text
from neo_tui.store.database import Database
from neo_tui.store.repositories import repository_ids
from neo_tui.store.words import fold, indexed_text, match_expression, pattern_of, terms_of

PAGE = 50
RANKED = 500  # Ranking every match of a common word would take half a second.
_BEFORE, _LENGTH = 40, 200


class Hit(NamedTuple):
    session_id: str
    message_id: int
    position: int
    kind: str
    title: str
    cwd: str
    created_at: float
    snippet: str
    marks: list[tuple[int, int]]  # where the words are in the snippet


def index(db: Database, id: int, repository: int, entry: Entry, remove: bool = False) -> None:
    if text := indexed_text(searchable_text(entry)):
        db.execute(
            "INSERT INTO words (words, rowid, text, repository) VALUES (?, ?, ?, ?)",
            ("delete" if remove else None, id, text, f"r{repository}"),
        )


def search(db: Database, query: str, place: Place | None = None, limit: int = PAGE) -> list[Hit]:
    """Whole words come first. Words that only start with the terms fill the rest of the page."""
    if not (terms := terms_of(query)):
        return []
    here = " OR ".join(f"r{id}" for id in repository_ids(db, place)) if place else ""
    scope = f"repository:({here}) AND " if here else ""
    ids: dict[int, None] = {}
    for prefixes in (False, True):
        if len(ids) < limit:
            ids |= _ranked(db, f"{scope}text:({match_expression(terms, prefixes)})", limit)
    pattern = pattern_of(terms)
    return [hit for id in list(ids)[:limit] if (hit := _hit(db, id, pattern))]


def find_in(session_id: str, entries: list[Recorded]) -> Callable[[str], list[Hit]]:
    """A search of one session for any text at all, newest first. It needs no index."""
    texts = [
        (each, text, fold(text)) for each in entries[::-1] if (text := searchable_text(each.entry))
    ]

    def find(query: str) -> list[Hit]:
        wanted = fold(unicodedata.normalize("NFC", query))
        found = (
            (each, text) for each, text, folded in texts if wanted.strip() and wanted in folded
        )
        pattern = re.compile(r"\s+".join(map(re.escape, wanted.split())))
        return [
            Hit(
                session_id,
                0,
                each.position,
                kind_of(each.entry),
                "",
                "",
                0,
                *_snippet(text, pattern),
            )
            for each, text in islice(found, RANKED)
        ]

    return find


def _ranked(db: Database, expression: str, limit: int) -> dict[int, None]:
    rows = db.execute(
        "SELECT rowid, bm25(words, 1, 0) FROM words WHERE words MATCH ?"
        " ORDER BY rowid DESC LIMIT ?",
        (expression, max(RANKED, limit)),
    )
    return dict.fromkeys(row[0] for row in sorted(rows, key=lambda row: row[1]))


def _hit(db: Database, id: int, pattern: re.Pattern[str]) -> Hit | None:
    row = db.execute(
        "SELECT session_id, entries.id, position, entries.kind, title, cwd, entries.created_at,"
        " body FROM entries JOIN sessions ON sessions.id = session_id WHERE entries.id = ?",
        (id,),
    ).fetchone()
    if row is None:  # Deleted by another process a moment ago.
        return None
    return Hit._make([*row[:-1], *_snippet(searchable_text(decode_entry(row["body"])), pattern)])


def _snippet(text: str, pattern: re.Pattern[str]) -> tuple[str, list[tuple[int, int]]]:
    folded = fold(text)
    # The letters may also stand inside some longer word that the index did not match.
    first = re.search(rf"\b(?:{pattern.pattern})", folded) or pattern.search(folded)
    start = max(0, first.start() - _BEFORE) if first else 0
    if start and first and (space := text.find(" ", start, first.start())) >= 0:
        start = space
    cut = " ".join(text[start : start + _LENGTH].split())
    snippet = "…" * bool(start) + cut + "…" * (start + _LENGTH < len(text))
    return snippet, [match.span() for match in pattern.finditer(fold(snippet))]
