"""List and filter what a user picks from: saved sessions, messages and file paths."""

import re
from bisect import bisect_left
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import compress, islice
from typing import TypeVar

from neo_tui.agent.messages import Prompt, Reply
from neo_tui.config.format import one_line
from neo_tui.config.paths import Project
from neo_tui.session.catalog import SessionSummary, prefilter_sessions
from neo_tui.session.events import SavedEntry
from neo_tui.session.store import SessionStore
from neo_tui.store.database import Database
from neo_tui.store.full_text import fold

T = TypeVar("T")
LINE_LENGTH = 120
MAX_SESSIONS = 200
_PATHS_PER_CHUNK = 2_000  # A search holds the GIL for only one chunk at a time.


def filter_by_words(folded: Sequence[tuple[str, T]], typed: str) -> list[T]:
    """Return the values whose text holds each typed word, ignoring case and accents."""
    for word in fold(typed).split():
        folded = [pair for pair in folded if word in pair[0]]
    return [value for _, value in folded]


def filter_sessions(db: Database, project: Project | None, typed: str) -> list[SessionSummary]:
    """Return the newest sessions that match the typed words.

    With no project, every repository's sessions are searched, and their folders match too.
    """
    words = fold(typed).split()

    def matches(session: SessionSummary) -> bool:
        text = fold(f"{session.title} {session.id} {'' if project else session.cwd}")
        return all(word in text for word in words)

    candidates = prefilter_sessions(db, project, max(words, key=len, default=""))
    return list(islice(filter(matches, candidates), MAX_SESSIONS))


def list_messages(
    log: SessionStore, kinds: Iterable[type[Prompt | Reply]]
) -> list[tuple[str, SavedEntry]]:
    """Return the messages that have text, each with a one-line label, latest first."""
    messages = []
    for each in reversed(log.read(kinds=list(kinds))):
        entry = each.entry
        assert isinstance(entry, Prompt | Reply)
        if line := one_line(entry.typed if isinstance(entry, Prompt) else entry.text, LINE_LENGTH):
            messages.append((line, each))
    return messages


class _PathChunk:
    def __init__(self, paths: list[str], letters: str = "") -> None:
        self.paths = paths
        self.letters = letters  # Each path is known to hold these, in order.
        self._text = fold("".join(f"/{path}\n" for path in paths))

    def find_matches(self, pattern: re.Pattern[str]) -> Iterator[str]:
        line = position = 0
        for match in pattern.finditer(self._text):
            line += self._text.count("\n", position, match.start())
            position = match.start()
            yield from self.paths[line : line + 1]

    def narrowed(self, letters: str) -> "_PathChunk":
        in_order = re.compile("".join(f"[^{each}]*+{each}" for each in map(re.escape, letters)))
        matches = map(in_order.match, self._text.split("\n"))
        return _PathChunk(list(compress(self.paths, matches)), letters)


class FuzzyPathFinder:
    def __init__(self, paths: Iterable[str]) -> None:
        ordered = sorted((path for path in paths if path.isprintable()), key=len)
        starts = range(0, len(ordered), _PATHS_PER_CHUNK)
        self._whole = [_PathChunk(ordered[start : start + _PATHS_PER_CHUNK]) for start in starts]
        self._narrowed = list(self._whole)  # A longer query searches only the last one's matches.

    def find(self, query: str, limit: int) -> list[str]:
        """Return the paths that match a query, best first.

        Names that start with it lead, then paths that contain it, then paths with its letters in
        order. Within each rank the shorter path comes first.
        """
        found: dict[str, None] = {}
        for path in self._ranked(fold(query)):
            found[path] = None
            if len(found) == limit:
                break
        return list(found)

    def _ranked(self, wanted: str) -> Iterator[str]:
        chunks = self._narrowed = [
            narrowed if wanted.startswith(narrowed.letters) else whole
            for whole, narrowed in zip(self._whole, self._narrowed, strict=True)
        ]
        for source in (f"/{re.escape(wanted)}[^/\n]*+$", re.escape(wanted)):
            pattern = re.compile(f"{source}.*", re.MULTILINE)
            for chunk in chunks:
                yield from chunk.find_matches(pattern)
        for number, chunk in enumerate(chunks):
            chunks[number] = chunk.narrowed(wanted)
            yield from chunks[number].paths


def visible_tree_paths(
    paths: Sequence[str], opened: Collection[str], folder: str = ""
) -> Iterator[str]:
    """Yield a file tree's visible rows, depth first and folders before files.

    A folder's path ends with a slash.
    """
    folders, files = [], []
    index = bisect_left(paths, folder)
    while index < len(paths) and paths[index].startswith(folder):
        name, slash, _ = paths[index].removeprefix(folder).partition("/")
        if slash:
            folders.append(f"{folder}{name}/")
            index = bisect_left(paths, f"{folder}{name}0", index)  # "0" sorts just after "/".
        else:
            files.append(paths[index])
            index += 1
    for inner in sorted(folders, key=str.casefold):
        yield inner
        if inner in opened:
            yield from visible_tree_paths(paths, opened, inner)
    yield from sorted(files, key=str.casefold)
