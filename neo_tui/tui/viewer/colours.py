"""The syntax colours of any line of a page, at a cost that does not grow with the page."""

from collections.abc import Sequence

from neo_tui.chat.review.page import Page
from neo_tui.config.printable import printable
from neo_tui.tui.render.code import chunks
from neo_tui.tui.render.line import Span
from neo_tui.tui.render.palette import Palette
from neo_tui.tui.render.syntax import highlight

LONGEST_LINE = 2_000  # Past this it is data, and would fill screen after screen.
_SECTION = 2_000  # lines that are cut into chunks at once


class Colours:
    def __init__(self, page: Page, palette: Palette) -> None:
        self.page, self.palette = page, palette
        self._chunks: dict[int, dict[int, str]] = {}  # each line's chunk: its texts, by index
        self._spans: dict[int, Sequence[Span]] = {}

    def spans(self, index: int) -> Sequence[Span]:
        if index not in self._spans:
            if index not in self._chunks:
                self._cut(index - index % _SECTION, self.page.lines[index].sign == "-")
            chunk = self._chunks[index]
            coloured = highlight(list(chunk.values()), self.page.path, self.palette)
            self._spans |= {
                at: spans
                for at, spans in zip(chunk, coloured, strict=True)
                if self._chunks.get(at) is chunk
            }
        return self._spans[index]

    def _cut(self, start: int, removed: bool) -> None:
        """Each side is lexed alone: interleaved, they would not be a program."""
        lines = self.page.lines
        section = range(start, min(start + _SECTION, len(lines)))
        side = [at for at in section if lines[at].sign != ("+" if removed else "-")]
        texts = [printable(lines[at].text[:LONGEST_LINE].removesuffix("\r")) for at in side]
        indices = iter(side)
        for part in chunks(texts):
            chunk = {next(indices): text for text in part}
            self._chunks |= {at: chunk for at in chunk if (lines[at].sign == "-") == removed}
