"""Read the manual as its tests need it: its pages, their examples and the commands they name."""

from functools import cache
from pathlib import Path
from typing import NamedTuple

from markdown_it import MarkdownIt
from markdown_it.token import Token

ROOT = Path(__file__).resolve().parents[1]
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/*.md"))]


class Example(NamedTuple):
    page: str
    line: int
    language: str
    text: str

    def __str__(self) -> str:
        return f"{self.page}:{self.line}"


@cache
def tokens_of(page: Path) -> list[Token]:
    blocks = MarkdownIt().enable("table").parse(page.read_text("utf-8"))
    return [token for block in blocks for token in (block, *(block.children or ()))]


def examples(*languages: str) -> list[Example]:
    """With no language, all."""
    return [
        Example(page.stem, token.map[0] + 1, token.info, token.content)
        for page in PAGES
        for token in tokens_of(page)
        if token.type == "fence" and token.map and (not languages or token.info in languages)
    ]
