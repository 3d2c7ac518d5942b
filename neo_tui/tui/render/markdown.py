"""Streaming Markdown rendered as rows, of which only the unfinished tail is parsed again."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace
from rich.style import Style

from neo_tui.config.format import printable
from neo_tui.tui.render.code import PADDING, CodeLayout
from neo_tui.tui.render.line import BLANK, Line, StackedRows, clip, indent, wrap
from neo_tui.tui.render.markdown_parser import MarkdownNode, inline_spans, parse_markdown
from neo_tui.tui.render.markdown_table import TableLayout
from neo_tui.tui.render.palette import DARK, Palette, style

_BULLETS = "•◦"


class MarkdownUnit(NamedTuple):
    """A block, or one item of a list: the piece in which streamed text is committed."""

    node: MarkdownNode
    number: int = 0

    def continues(self, previous: "MarkdownUnit | None") -> bool:
        """Whether this is the next item of the same list."""
        return (
            previous is not None
            and self.node.kind == previous.node.kind == "list_item"
            and self.node.token.markup == previous.node.token.markup
        )


def split_into_units(
    nodes: list[MarkdownNode], previous: MarkdownUnit | None = None
) -> Iterator[MarkdownUnit]:
    for block in nodes:
        for node in block.children if block.kind.endswith("_list") else [block]:
            unit = MarkdownUnit(node, int(node.token.info or 0) if node.kind == "list_item" else 0)
            if previous and unit.continues(previous):
                unit = MarkdownUnit(node, previous.number + 1)
            yield (previous := unit)


def fence_lines(node: MarkdownNode) -> list[str]:
    *lines, unfinished = printable(node.token.content).split("\n")
    # A closing fence that has half arrived would flash as a line of code.
    return [*lines, unfinished] if unfinished.strip("`~ ") else lines


def table_rows(node: MarkdownNode) -> list[MarkdownNode]:
    return node.children[1].children if len(node.children) > 1 else []


class MarkdownRenderer(Struct, frozen=True):
    width: int
    palette: Palette
    base: Style
    depth: int = 0

    def block(
        self, unit: MarkdownUnit, begun: CodeLayout | TableLayout | None = None
    ) -> Sequence[Line]:
        """Render one unit. `begun` holds the committed start of a fence or table."""
        node = unit.node
        match node.kind:
            case "list_item":
                return self._render_list_item(unit)
            case "blockquote":
                inner = replace(self, width=self.width - 2, base=style(self.palette.muted))
                return indent(
                    inner._render_children(node.children), [("▎ ", style(self.palette.border))]
                )
            case "fence" | "code_block":
                code = begun if isinstance(begun, CodeLayout) else self.code(node)
                return self._frame_code(code.lines(fence_lines(node)), _language(node))
            case "table":
                table = begun if isinstance(begun, TableLayout) else self.table(node)
                return table.lines(table_rows(node))
            case "hr":
                return [Line(margin=(("─" * self.width, style(self.palette.border)),), lead="---")]
            case "heading":
                colour = self.palette.accent if node.token.tag in ("h1", "h2") else None
                return self._render_paragraph(node.text, self.base + style(colour, bold=True))
        return self._render_paragraph(node.text, self.base)

    def code(self, node: MarkdownNode) -> CodeLayout:
        return CodeLayout(_language(node), self.width, self.palette)

    def table(self, node: MarkdownNode) -> TableLayout:
        return TableLayout(node, self.width, self.palette, self.base)

    def _render_paragraph(self, source: str, base: Style) -> list[Line]:
        return wrap(inline_spans(source, base, self.palette), self.width)

    def _frame_code(self, code: Sequence[Line], language: str) -> Sequence[Line]:
        surface = self.palette.surface
        label = clip([], self.width - len(PADDING), [(language, style(self.palette.faint))])
        margin = tuple((text, look + style(bgcolor=surface)) for text, look in label.spans)
        return StackedRows([Line((), margin, "", surface)], code, [Line((), (), "", surface)])

    def _render_children(self, nodes: list[MarkdownNode]) -> list[Line]:
        lines: list[Line] = []
        for unit in split_into_units(nodes):
            if lines and unit.node.spaced:
                lines.append(BLANK)
            lines += self.block(unit)
        return lines or [BLANK]

    def _render_list_item(self, unit: MarkdownUnit) -> list[Line]:
        token, children = unit.node.token, unit.node.children
        lead = f"{unit.number if token.info else ''}{token.markup} "
        marker = lead if token.info else f"{_BULLETS[self.depth % len(_BULLETS)]} "
        colour = self.palette.muted
        opening = children[0].text[:4] if children and children[0].kind == "paragraph" else ""
        if opening.lower() in ("[ ] ", "[x] "):
            children = [_without_prefix(children[0], opening), *children[1:]]
            done = opening != "[ ] "
            lead += opening
            marker = (marker if token.info else "") + ("✓ " if done else "○ ")
            colour = self.palette.good if done else colour
        inner = replace(self, width=self.width - len(marker), depth=self.depth + 1)
        first, *rest = inner._render_children(children)
        hang = " " * len(marker)
        return [
            first._replace(
                margin=((marker, style(colour)), *first.margin), joint="\n", lead=lead + first.lead
            ),
            *(
                line._replace(lead=hang + line.lead) if line.lead else line
                for line in indent(rest, [(hang, style())])
            ),
        ]


def _language(node: MarkdownNode) -> str:
    return next(iter(node.token.info.replace(",", " ").split()), "")


def _without_prefix(paragraph: MarkdownNode, prefix: str) -> MarkdownNode:
    inline = paragraph.children[0]
    token = inline.token.copy(content=inline.token.content.removeprefix(prefix))
    return replace(paragraph, children=[replace(inline, token=token)])


class Markdown:
    def __init__(self, source: str = "") -> None:
        self.source = source

    def append(self, delta: str) -> None:
        self.source += delta

    def lines(self, width: int, palette: Palette) -> Sequence[Line]:
        return _cached_layout(self, width, palette).lines(self.source)


def warm_up() -> None:
    """Load the parser and the commonest lexers. Meant for a background thread."""
    sample = "*a*\n" + "".join(f"```{name}\na\n```\n" for name in ("python", "bash", "typescript"))
    list(Markdown(sample).lines(80, DARK))


# Cached outside the documents, so that a long history does not keep every layout.
@lru_cache(maxsize=16)
def _cached_layout(document: Markdown, width: int, palette: Palette) -> "_Layout":
    return _Layout(MarkdownRenderer(width, palette, style(palette.text)))


class _Layout:
    """One document at one width: committed rows, and the source lines that are still open."""

    def __init__(self, renderer: MarkdownRenderer) -> None:
        self._renderer = renderer
        self._read = 0
        self._tail = [""]
        self._committed: list[Sequence[Line]] = []
        self._previous: MarkdownUnit | None = None
        self._open_layout: CodeLayout | TableLayout | None = None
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
        found = list(split_into_units(parse_markdown(self._tail), self._previous))
        if not found:
            return StackedRows(*self._committed)
        pairs = list(zip([self._previous, *found], found, strict=False))
        cut = next((at for at in range(len(found) - 1, 0, -1) if self._is_final(*pairs[at])), 0)
        parts = [
            part
            for at, (previous, unit) in enumerate(pairs)
            for part in (
                [BLANK] if _needs_blank_line(previous, unit) else [],
                self._renderer.block(unit, None if at else self._open_layout),
            )
        ]
        lines = StackedRows(*self._committed, *parts)
        if cut:
            self._committed += parts[: cut * 2]
            self._previous, self._open_layout = found[cut - 1], None
        if cut == len(found) - 1:
            self._commit_finished_rows(found[cut])
        # The line above stays if it is blank, since it spaces the items of a list.
        start = found[cut].node.line
        self._tail[:start] = [""] if found[cut].node.spaced else []
        return lines

    def _is_final(self, previous: MarkdownUnit | None, unit: MarkdownUnit) -> bool:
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

    def _commit_finished_rows(self, unit: MarkdownUnit) -> None:
        """Move the finished lines of an open fence or table out of the tail."""
        node = unit.node
        first = node.line + (2 if node.kind == "table" else 1)
        finished = len(self._tail) - 1 - first
        if finished <= 0:
            return
        # An opening line with a pipe could head a table, once a later line has moved up to it.
        if node.kind == "fence" and "|" not in node.token.info:
            if not isinstance(self._open_layout, CodeLayout):
                self._open_layout = self._renderer.code(node)
            self._open_layout.commit_lines(lines := fence_lines(node)[:finished])
            del self._tail[first : first + len(lines)]
        elif node.kind == "table":
            if not isinstance(self._open_layout, TableLayout):
                self._open_layout = self._renderer.table(node)
            self._open_layout.commit_rows(rows := table_rows(node)[:finished])
            del self._tail[first : first + len(rows)]


def _needs_blank_line(previous: MarkdownUnit | None, unit: MarkdownUnit) -> bool:
    return previous is not None and (unit.node.spaced or not unit.continues(previous))
