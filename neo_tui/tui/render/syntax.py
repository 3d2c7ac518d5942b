"""Syntax colours from Pygments, kept off its slow paths."""

from collections.abc import Sequence
from functools import cache, lru_cache
from pathlib import PurePosixPath
from typing import TYPE_CHECKING

from rich.style import Style

from neo_tui.tui.render.line import Span, split_lines
from neo_tui.tui.render.palette import Palette, style

if TYPE_CHECKING:
    from pygments.lexer import Lexer

# Some lexers take quadratic time on a long line, and such a line is data anyway.
LONGEST_COLOURED_LINE = 500

# Names that Pygments lacks, or that several of its lexers claim.
_PREFERRED = {"h": "c", "m": "objective-c", "txt": "text", "jsonc": "json", "env": "bash"}


def highlight(
    lines: Sequence[str], language_or_filename: str, palette: Palette
) -> list[list[Span]]:
    """The spans of each printable line."""
    uncoloured = style(palette.text)
    alias = palette.colours_code and _alias(language_or_filename)
    short = "".join(f"{line if len(line) <= LONGEST_COLOURED_LINE else ''}\n" for line in lines)
    coloured = _coloured(short, alias, palette) if alias else []
    # A few lexers drop or rewrite text, so a line keeps its colours only if it came back whole.
    return [
        coloured[number]
        if number < len(coloured) and "".join(text for text, _ in coloured[number]) == line
        else [(line, uncoloured)]
        for number, line in enumerate(lines)
    ]


def load_lexer(filename: str) -> None:
    """The slow part of a language's first use, for a caller that can do it off the loop."""
    if alias := _alias(filename):
        _lexer(alias)


@lru_cache(maxsize=32)
def _coloured(source: str, alias: str, palette: Palette) -> list[list[Span]]:
    spans: list[Span] = []
    for _, token, text in _lexer(alias).get_tokens_unprocessed(source):
        look = _look(token, palette)
        # Each span costs an escape sequence on every repaint, so neighbours are merged.
        if spans and (spans[-1][1] is look or text.isspace()):
            spans[-1] = (spans[-1][0] + text, spans[-1][1])
        else:
            spans.append((text, look))
    return split_lines(spans)


def _alias(language_or_filename: str) -> str | None:
    # Pygments' own look-ups scan every installed package for plugins.
    languages, filenames = _known_names()
    name = PurePosixPath(language_or_filename.lower()).name
    suffix = name.rpartition(".")[2]
    return languages.get(name) or filenames.get(name) or filenames.get(f"*.{suffix}")


@cache
def _known_names() -> tuple[dict[str, str], dict[str, str]]:
    from pygments.lexers import get_all_lexers

    languages: dict[str, str] = {}
    filenames: dict[str, str] = {}
    for _, aliases, patterns, _ in get_all_lexers(plugins=False):
        languages |= {alias: alias for alias in aliases}
        for pattern in map(str.lower, patterns if aliases else ()):
            if pattern not in filenames or pattern.removeprefix("*.") in aliases:
                filenames[pattern] = aliases[0]
    return languages, filenames | {f"*.{suffix}": alias for suffix, alias in _PREFERRED.items()}


@cache
def _lexer(alias: str) -> "Lexer":
    from pygments.lexers import get_lexer_by_name

    # Without `startinline`, PHP is coloured only after an opening tag.
    return get_lexer_by_name(alias, startinline=True)


@cache
def _look(token: tuple[str, ...], palette: Palette) -> Style:
    match token:
        case ("Comment", "Preproc", *_) | ("Operator", "Word"):
            return style(palette.keyword)
        case ("Comment", *_):
            return style(palette.comment, italic=True)
        case ("Keyword", "Type") | ("Name", "Class" | "Exception" | "Builtin", *_):
            return style(palette.type)
        case ("Keyword", "Constant") | ("Literal", "Number", *_) | ("Name", "Constant"):
            return style(palette.number)
        case ("Literal", "String", "Escape" | "Interpol") | ("Name", "Decorator" | "Attribute"):
            return style(palette.number)
        case ("Keyword", *_):
            return style(palette.keyword)
        case ("Literal", "String", *_):
            return style(palette.string)
        case ("Name", "Function" | "Tag", *_) | ("Generic", "Heading" | "Subheading"):
            return style(palette.function)
        case ("Generic", "Inserted"):
            return style(palette.good)
        case ("Generic", "Deleted" | "Error"):
            return style(palette.bad)
        case ("Generic", "Prompt" | "Output"):
            return style(palette.muted)
    return style(palette.text)
