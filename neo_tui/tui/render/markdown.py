"""Markdown that grows as it streams. Only its open tail is parsed and rendered again."""

from collections.abc import Sequence
from functools import lru_cache

from neo_tui.tui.render.code import Code
from neo_tui.tui.render.line import BLANK, Line
from neo_tui.tui.render.markdown_blocks import Typesetter, Unit, fence_lines, table_rows, units
from neo_tui.tui.render.markdown_tree import parse
from neo_tui.tui.render.palette import DARK, Palette, style
from neo_tui.tui.render.stack import Stack
from neo_tui.tui.render.table import Table


class Markdown:
    def __init__(self, source: str = "") -> None:
        self._source = source

    @property
    def source(self) -> str:
        return self._source

    def append(self, delta: str) -> None:
        self._source += delta

    def lines(self, width: int, palette: Palette) -> Sequence[Line]:
        return _layout(self, width, palette).lines(self._source)


def warm_up() -> None:
    """Load the parser and the commonest lexers. Meant for a background thread."""
    sample = "*a*\n" + "".join(f"```{name}\na\n```\n" for name in ("python", "bash", "typescript"))
    list(Markdown(sample).lines(80, DARK))


# Kept apart from the documents, so that a long history does not hold all that was ever shown.
@lru_cache(maxsize=16)
def _layout(document: Markdown, width: int, palette: Palette) -> "_Layout":
    return _Layout(Typesetter(width, palette, style(palette.text)))


class _Layout:
    """One document at one width: committed rows, and the source lines that are still open."""

    def __init__(self, typesetter: Typesetter) -> None:
        self._typesetter = typesetter
        self._read = 0
        self._tail = [""]
        self._committed: list[Sequence[Line]] = []
        self._previous: Unit | None = None
        self._begun: Code | Table | None = None
        self._lines: Sequence[Line] = ()

    def lines(self, source: str) -> Sequence[Line]:
        # A last CR may be half of a CRLF.
        if new := source[self._read :].removesuffix("\r"):
            self._read += len(new)
            new = new.replace("\r\n", "\n").replace("\r", "\n")
            self._tail[-1:] = (self._tail[-1] + new).split("\n")
            self._lines = self._advance()
        return self._lines

    def _advance(self) -> Sequence[Line]:
        found = list(units(parse(self._tail), self._previous))
        if not found:
            return Stack(*self._committed)
        pairs = list(zip([self._previous, *found], found, strict=False))
        cut = next((at for at in range(len(found) - 1, 0, -1) if self._is_final(*pairs[at])), 0)
        parts = [
            part
            for at, (previous, unit) in enumerate(pairs)
            for part in (
                [BLANK] if _parted(previous, unit) else [],
                self._typesetter.block(unit, None if at else self._begun),
            )
        ]
        lines = Stack(*self._committed, *parts)
        if cut:
            self._committed += parts[: cut * 2]
            self._previous, self._begun = found[cut - 1], None
        if cut == len(found) - 1:
            self._settle_rows(found[cut])
        # The line above stays if it is blank, since it spaces the items of a list.
        start = found[cut].node.line
        self._tail[:start] = [""] if found[cut].node.spaced else []
        return lines

    def _is_final(self, previous: Unit | None, unit: Unit) -> bool:
        """Whether no more text can change what comes before this unit."""
        line = unit.node.line
        takes_more = previous and previous.node.kind in ("list_item", "code_block")
        if not takes_more and not self._tail[line - 1].strip(" \t"):
            return True
        # The second line can still turn the first into a table's header. Inside a list it does
        # not, but it would if the item were parsed alone.
        if line + 2 >= len(self._tail):
            return False
        second = self._tail[line + 1]
        could_head_table = "|" in self._tail[line] and "-" in second and not second.strip("-|: \t")
        return unit.node.kind == "table" or not could_head_table

    def _settle_rows(self, unit: Unit) -> None:
        """Move the finished lines of an open fence or table out of the tail."""
        node = unit.node
        first = node.line + (2 if node.kind == "table" else 1)
        finished = len(self._tail) - 1 - first
        if finished <= 0:
            return
        # An opening line with a pipe could head a table, once a later line has moved up to it.
        if node.kind == "fence" and "|" not in node.token.info:
            code = self._begun if isinstance(self._begun, Code) else self._typesetter.code(node)
            code.settle(lines := fence_lines(node)[:finished])
            self._begun = code
            del self._tail[first : first + len(lines)]
        elif node.kind == "table":
            table = self._begun if isinstance(self._begun, Table) else self._typesetter.table(node)
            table.settle(rows := table_rows(node)[:finished])
            self._begun = table
            del self._tail[first : first + len(rows)]


def _parted(previous: Unit | None, unit: Unit) -> bool:
    return previous is not None and (unit.node.spaced or not unit.continues(previous))
