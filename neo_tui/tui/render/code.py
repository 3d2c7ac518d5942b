"""Source code as rows on the raised surface, coloured a chunk at a time."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial

from neo_tui.config.printable import printable
from neo_tui.tui.render.line import Line, height, wrap
from neo_tui.tui.render.palette import Palette, style
from neo_tui.tui.render.stack import Deferred, Stack
from neo_tui.tui.render.syntax import highlight

PADDING = " "

# Each chunk is lexed afresh, so it should end where a lexer would hold no state. The longer it
# gets, the less particular we are.
_ENDS_BETWEEN_DEFINITIONS = 16
_ENDS_OUTSIDE_QUOTES = 60
_ENDS_ANYWHERE = 240


def code_lines(
    source: str, language_or_filename: str, width: int, palette: Palette
) -> Sequence[Line]:
    lines = printable(source).removesuffix("\n").split("\n")
    return Code(language_or_filename, width, palette).lines(lines)


class Code:
    """Printable lines of code that may arrive a few at a time."""

    def __init__(self, language_or_filename: str, width: int, palette: Palette) -> None:
        self._language = language_or_filename
        self._width = width - len(PADDING)
        self._palette = palette
        self._finished: list[Sequence[Line]] = []
        self._open: list[str] = []

    def settle(self, lines: Iterable[str]) -> None:
        """Take lines that will not change."""
        *finished, self._open = chunks([*self._open, *lines])
        self._finished += map(self._deferred, finished)

    def lines(self, unsettled: Iterable[str]) -> Sequence[Line]:
        return Stack(*self._finished, *map(self._deferred, chunks([*self._open, *unsettled])))

    def _deferred(self, chunk: list[str]) -> Sequence[Line]:
        return Deferred(height(chunk, self._width - len(PADDING)), partial(self._rows, chunk))

    def _rows(self, chunk: list[str]) -> list[Line]:
        margin = [(PADDING, style())]
        return [
            row
            for spans in highlight(chunk, self._language, self._palette)
            for row in wrap(spans, self._width, margin, margin, self._palette.surface)
        ]


def chunks(lines: list[str]) -> Iterator[list[str]]:
    """Runs of lines that can be coloured apart. No cut depends on a line after the next."""
    start = 0
    while (end := _chunk_end(lines, start)) < len(lines):
        yield lines[start:end]
        start = end
    yield lines[start:]


def _chunk_end(lines: list[str], start: int) -> int:
    limit = min(start + _ENDS_ANYWHERE, len(lines))
    for end in range(start + _ENDS_BETWEEN_DEFINITIONS, limit):
        at_definition = not lines[end - 1] and lines[end][:1].strip()
        if (at_definition or end - start >= _ENDS_OUTSIDE_QUOTES) and _closed(lines[start:end]):
            return end
    return limit


def _closed(lines: list[str]) -> bool:
    text = "\n".join(lines)
    in_quotes = any(text.count(quote) % 2 for quote in ('"""', "'''", "`"))
    return not in_quotes and text.rfind("/*") <= text.rfind("*/")
