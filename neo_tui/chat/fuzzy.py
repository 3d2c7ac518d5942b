"""Find paths from a few of their letters, quickly enough for each key in a large repository."""

import re
from collections.abc import Iterable

from neo_tui.store.words import fold

_PATHS_PER_CHUNK = 2_000  # A search holds the interpreter for one chunk at a time.


class PathFinder:
    def __init__(self, paths: Iterable[str]) -> None:
        ordered = sorted((path for path in paths if path.isprintable()), key=len)
        self._chunks: list[tuple[list[str], str]] = []
        for start in range(0, len(ordered), _PATHS_PER_CHUNK):
            chunk = ordered[start : start + _PATHS_PER_CHUNK]
            self._chunks.append((chunk, fold("/" + "\n/".join(chunk) + "\n")))

    def find(self, query: str, limit: int) -> list[str]:
        """Names that start with it, then paths that hold it, then those with its letters in order.

        Within each rank the shorter path comes first.
        """
        wanted = fold(query)
        letters = list(map(re.escape, wanted))
        whole = "".join(letters)
        scattered = "".join(letters[:1] + [f"[^\n{each}]*+{each}" for each in letters[1:]])
        found: dict[str, None] = {}
        for source in (f"/{whole}[^/\n]*+$", whole, scattered):
            pattern = re.compile(f"{source}.*", re.MULTILINE)
            for paths, text in self._chunks:
                line = position = 0
                for match in pattern.finditer(text):
                    line += text.count("\n", position, match.start())
                    position = match.start()
                    found[paths[min(line, len(paths) - 1)]] = None
                    if len(found) == limit:
                        return list(found)
        return list(found)
