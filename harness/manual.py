"""Read the manual as its tests need it: its pages, their examples and the commands they name."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

import pytest
from markdown_it import MarkdownIt
from markdown_it.token import Token

ROOT = Path(__file__).resolve().parents[1]
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/*.md"))]
SKILLS = sorted(ROOT.glob("skills/*/SKILL.md"))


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


def name_of(page: Path) -> str:
    return f"skills/{page.parent.name}" if page in SKILLS else page.stem


def examples(pages: Sequence[Path] = (*PAGES, *SKILLS)) -> list[Example]:
    return [
        Example(name_of(page), token.map[0] + 1, token.info, token.content)
        for page in pages
        for token in tokens_of(page)
        if token.type in ("fence", "code_block") and token.map
    ]


class Claims:
    """Track which examples have a test. `@claims(page, words)` passes a test its `example`."""

    def __init__(self, among: list[Example]) -> None:
        self.among, self._found = among, dict[tuple[str, str], list[Example]]()

    def __call__(self, page: str, words: str) -> pytest.MarkDecorator:
        found = [each for each in self.among if each.page == page and words in each.text]
        self._found[page, words] = found
        return pytest.mark.parametrize("example", found, ids=lambda each: each.page)

    def faults(self, besides: Sequence[Example] = ()) -> list[str]:
        claimed = {each for found in (besides, *self._found.values()) for each in found}
        faults = [f"No test runs {each}." for each in self.among if each not in claimed]
        return faults + [
            f"{page} has {len(found)} examples with {words!r}."
            for (page, words), found in self._found.items()
            if len(found) != 1
        ]
