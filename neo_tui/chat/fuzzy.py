"""Find paths from a few of their letters, quickly enough for each key in a large repository."""

import re
from collections.abc import Iterable, Iterator
from itertools import compress

from neo_tui.store.words import fold

_PATHS_PER_CHUNK = 2_000  # A search holds the interpreter for one chunk at a time.


class _Chunk:
    def __init__(self, paths: list[str], letters: str = "") -> None:
        self.paths = paths
        self.letters = letters  # Each path is known to hold these, in order.
        self._text = fold("".join(f"/{path}\n" for path in paths))

    def holding(self, pattern: re.Pattern[str]) -> Iterator[str]:
        line = position = 0
        for match in pattern.finditer(self._text):
            line += self._text.count("\n", position, match.start())
            position = match.start()
            yield from self.paths[line : line + 1]

    def narrowed(self, letters: str) -> "_Chunk":
        in_order = re.compile("".join(f"[^{each}]*+{each}" for each in map(re.escape, letters)))
        matches = map(in_order.match, self._text.split("\n"))
        return _Chunk(list(compress(self.paths, matches)), letters)


class PathFinder:
    def __init__(self, paths: Iterable[str]) -> None:
        ordered = sorted((path for path in paths if path.isprintable()), key=len)
        starts = range(0, len(ordered), _PATHS_PER_CHUNK)
        self._whole = [_Chunk(ordered[start : start + _PATHS_PER_CHUNK]) for start in starts]
        self._narrowed = list(self._whole)  # The next key looks only at what this one left.

    def find(self, query: str, limit: int) -> list[str]:
        """Names that start with it, then paths that hold it, then those with its letters in order.

        Within each rank the shorter path comes first.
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
                yield from chunk.holding(pattern)
        for number, chunk in enumerate(chunks):
            chunks[number] = chunk.narrowed(wanted)
            yield from chunks[number].paths
