"""How each kind of Markdown block looks."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace
from rich.style import Style

from neo_tui.config.printable import printable
from neo_tui.tui.render.code import PADDING, Code
from neo_tui.tui.render.line import BLANK, Line, clip, indent, wrap
from neo_tui.tui.render.markdown_tree import Node, inline_spans
from neo_tui.tui.render.palette import Palette, style
from neo_tui.tui.render.stack import Stack
from neo_tui.tui.render.table import Table

_BULLETS = "•◦"


class Unit(NamedTuple):
    """A block, or one item of a list: the piece in which streamed text is committed."""

    node: Node
    number: int = 0

    def continues(self, previous: "Unit | None") -> bool:
        """Whether this is the next item of the same list."""
        return (
            previous is not None
            and self.node.kind == previous.node.kind == "list_item"
            and self.node.token.markup == previous.node.token.markup
        )


def units(nodes: list[Node], previous: Unit | None = None) -> Iterator[Unit]:
    for block in nodes:
        for node in block.children if block.kind.endswith("_list") else [block]:
            unit = Unit(node, int(node.token.info or 0) if node.kind == "list_item" else 0)
            if previous and unit.continues(previous):
                unit = Unit(node, previous.number + 1)
            yield (previous := unit)


def fence_lines(node: Node) -> list[str]:
    *lines, unfinished = printable(node.token.content).split("\n")
    # A closing fence that has half arrived would flash as a line of code.
    return [*lines, unfinished] if unfinished.strip("`~ ") else lines


def table_rows(node: Node) -> list[Node]:
    return node.children[1].children if len(node.children) > 1 else []


class Typesetter(Struct, frozen=True):
    width: int
    palette: Palette
    base: Style
    depth: int = 0

    def block(self, unit: Unit, begun: Code | Table | None = None) -> Sequence[Line]:
        """The rows of one unit. `begun` holds the settled start of a fence or table."""
        node = unit.node
        match node.kind:
            case "list_item":
                return self._item(unit)
            case "blockquote":
                inner = replace(self, width=self.width - 2, base=style(self.palette.muted))
                return indent(inner._nested(node.children), [("▎ ", style(self.palette.border))])
            case "fence" | "code_block":
                code = begun if isinstance(begun, Code) else self.code(node)
                return self._framed(code.lines(fence_lines(node)), _language(node))
            case "table":
                table = begun if isinstance(begun, Table) else self.table(node)
                return table.lines(table_rows(node))
            case "hr":
                return [Line(margin=(("─" * self.width, style(self.palette.border)),), lead="---")]
            case "heading":
                colour = self.palette.accent if node.token.tag in ("h1", "h2") else None
                return self._prose(node.text, self.base + style(colour, bold=True))
        return self._prose(node.text, self.base)

    def code(self, node: Node) -> Code:
        return Code(_language(node), self.width, self.palette)

    def table(self, node: Node) -> Table:
        return Table(node, self.width, self.palette, self.base)

    def _prose(self, source: str, base: Style) -> list[Line]:
        return wrap(inline_spans(source, base, self.palette), self.width)

    def _framed(self, code: Sequence[Line], language: str) -> Sequence[Line]:
        surface = self.palette.surface
        label = clip([], self.width - len(PADDING), [(language, style(self.palette.faint))])
        margin = tuple((text, look + style(bgcolor=surface)) for text, look in label.spans)
        return Stack([Line((), margin, "", surface)], code, [Line((), (), "", surface)])

    def _nested(self, nodes: list[Node]) -> list[Line]:
        lines: list[Line] = []
        for unit in units(nodes):
            if lines and unit.node.spaced:
                lines.append(BLANK)
            lines += self.block(unit)
        return lines or [BLANK]

    def _item(self, unit: Unit) -> list[Line]:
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
        first, *rest = inner._nested(children)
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


def _language(node: Node) -> str:
    return next(iter(node.token.info.replace(",", " ").split()), "")


def _without_prefix(paragraph: Node, prefix: str) -> Node:
    inline = paragraph.children[0]
    token = inline.token.copy(content=inline.token.content.removeprefix(prefix))
    return replace(paragraph, children=[replace(inline, token=token)])
