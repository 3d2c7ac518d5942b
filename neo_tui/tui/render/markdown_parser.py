"""Markdown parsed into a tree of blocks, and a block's text into styled spans."""

from functools import cache, lru_cache
from typing import TYPE_CHECKING

from msgspec import Struct, field
from rich.style import Style

from neo_tui.config.format import printable
from neo_tui.tui.render.line import Span, plain_text
from neo_tui.tui.render.palette import Palette, style

if TYPE_CHECKING:
    from markdown_it import MarkdownIt
    from markdown_it.token import Token

_EMPHASIS = {
    "strong_open": style(bold=True),
    "em_open": style(italic=True),
    "s_open": style(strike=True),
}


class MarkdownNode(Struct):
    kind: str
    token: "Token"
    line: int
    spaced: bool
    """Whether a blank line comes before it in the source."""
    children: list["MarkdownNode"] = field(default_factory=list)

    @property
    def text(self) -> str:
        """The inline source of a paragraph, heading or cell."""
        return self.children[0].token.content


@cache
def _parser() -> "MarkdownIt":
    from markdown_it import MarkdownIt

    # A link reference could restyle any earlier block, so no block could be committed.
    parser = MarkdownIt("js-default", {"html": False}).disable("reference")
    # A target is shown as it was written, not percent-encoded.
    parser.normalizeLink = parser.normalizeLinkText = lambda url: url  # type: ignore[method-assign,assignment]
    return parser


def parse_markdown(lines: list[str]) -> list[MarkdownNode]:
    tokens: list[Token] = []
    _parser().block.parse("\n".join(lines), _parser(), {}, tokens)
    levels: list[list[MarkdownNode]] = [[]]
    for token in tokens:
        if token.nesting < 0:
            levels.pop()
            continue
        line = token.map[0] if token.map else 0
        spaced = line > 0 and not lines[line - 1].strip(" \t>")
        node = MarkdownNode(token.type.removesuffix("_open"), token, line, spaced)
        levels[-1].append(node)
        if token.nesting > 0:
            levels.append(node.children)
    return levels[0]


@lru_cache(maxsize=256)
def inline_spans(source: str, base: Style, palette: Palette) -> tuple[Span, ...]:
    spans: list[Span] = []
    looks = [base]
    link_start, target = 0, ""
    for token in _parser().inline.parse(source, _parser(), {}, []):
        match token.type:
            case "code_inline":
                spans.append((token.content, looks[-1] + style(palette.type)))
            case "softbreak" | "hardbreak":
                # In a chat, a new line is nearly always meant as one.
                spans.append(("\n", base))
            case "image":
                spans.append((token.content or "image", looks[-1] + style(italic=True)))
                spans.append((f" ({token.attrs['src']})", style(palette.faint)))
            case "link_open":
                link_start, target = len(spans), str(token.attrs["href"])
                looks.append(looks[-1] + style(palette.accent, underline=True))
            case "link_close":
                looks.pop()
                if target and plain_text(spans[link_start:]) != target.removeprefix("mailto:"):
                    spans.append((f" ({target})", style(palette.faint)))
            case kind if kind in _EMPHASIS:
                looks.append(looks[-1] + _EMPHASIS[kind])
            case _ if token.nesting < 0:
                looks.pop()
            case _:
                spans.append((token.content, looks[-1]))
    return tuple((printable(text), look) for text, look in spans if text)
