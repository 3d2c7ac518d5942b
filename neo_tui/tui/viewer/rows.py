"""How each stop of an outline looks: code, folds, findings, comments and notices."""

import re
from collections.abc import Sequence
from itertools import cycle, zip_longest

from msgspec import Struct

from neo_tui.chat.review.comments import Comment
from neo_tui.chat.review.findings import Pinned
from neo_tui.chat.review.outline import Fold, Outline, Pair
from neo_tui.chat.review.page import GAP
from neo_tui.config.wording import counted, one_line
from neo_tui.role.results import Finding
from neo_tui.tui.render.diff import number_of
from neo_tui.tui.render.line import Line, Span, cells, clip, indent, plain, wrap
from neo_tui.tui.render.paint import Mark, found_style, marked
from neo_tui.tui.render.palette import Palette, style
from neo_tui.tui.render.severity import severity_mark
from neo_tui.tui.render.words import changed_words
from neo_tui.tui.viewer.colours import LONGEST_LINE, Colours

CURSOR = "▌"
_WIDEST_NOTE = 100
_LONGEST_HEADING = 48
_CODE = re.compile(r"`([^`\n]+)`")


class Rows(Struct, frozen=True):
    """All that a stop's look depends on, but for the cursor."""

    outline: Outline
    colours: Colours
    width: int
    pattern: re.Pattern[str] | None
    marked: frozenset[Finding]
    focused: bool

    def of(self, position: int, current: bool) -> list[Line]:
        palette, width = self._palette, self.width - len(CURSOR)
        match stop := self.outline.stops[position]:
            case int() if self.outline.page.lines[stop].sign == GAP:
                rows = self._fold("", self.outline.page.lines[stop].text, width, current)
            case int() if not self.outline.split:
                rows = self._code(stop, width, current)
            case int():
                rows = self._beside(Pair(stop, stop), width, current)
            case Pair():
                rows = self._beside(stop, width, current)
            case Fold(lines, heading):
                rows = self._fold(counted(len(lines), "unchanged line"), heading, width, current)
            case Pinned():
                rows = self._finding(stop, width, current)
            case Comment():
                spans = [(stop.text, style(palette.text))]
                rows = self._card("›", palette.accent, spans, width, current)
            case str():
                margin = [(" ", style())]
                rows = wrap([(stop, style(palette.muted))], width, margin, margin)
        return indent(rows, [self._cursor_or(" ", current)])

    def _cursor_or(self, glyph: str, current: bool) -> Span:
        """The cursor stands before each side."""
        if not current:
            return glyph, style(self._palette.border)
        return CURSOR, style(self._palette.accent if self.focused else self._palette.faint)

    @property
    def _palette(self) -> Palette:
        return self.colours.palette

    @property
    def _digits(self) -> int:
        lines = self.outline.page.lines
        return max(len(str(max(lines[-1].old, lines[-1].new))), 3) if lines else 0

    def _code(self, index: int, width: int, current: bool, old: bool = False) -> list[Line]:
        palette, lines = self._palette, self.outline.page.lines
        line = lines[index]
        ink, fill = {
            "+": (palette.good, palette.added),
            "-": (palette.bad, palette.removed),
            " ": (palette.faint, palette.surface if current else None),
        }[line.sign]
        spans = marked(self.colours.spans(index), changed_words(lines, index, palette))
        if self.pattern:
            found = self.pattern.finditer(plain(spans))
            spans = marked(spans, [Mark(*each.span(), found_style(palette)) for each in found])
        if (cut := len(line.text) - LONGEST_LINE) > 0:
            spans = (*spans, (f" … {counted(cut, 'more character')}", style(palette.faint)))
        if not line.ended and line.sign != " ":
            spans = (*spans, ("  no newline at the end", style(palette.faint, italic=True)))
        number = f"{line.old if old else number_of(line):>{self._digits + 1}}"
        look = style(palette.text, bold=True) if current else style(ink)
        first = [(number, look), (f" {line.sign} ", style(ink))]
        # A wrapped row hangs inside its own indentation, so that the code keeps its shape.
        text = plain(spans)
        hang = min(cells(text[: len(text) - len(text.lstrip())]) + 2, width // 4)
        rest = [(" " * len(number) + f" {line.sign} " + " " * hang, style(ink))]
        return wrap(spans, width, first, rest, fill)

    def _beside(self, pair: Pair, width: int, current: bool) -> list[Line]:
        """The left half is margin, so that a selection copies the new side alone."""
        half = (width - 1) // 2
        left = [] if pair.left is None else self._code(pair.left, half, current, old=True)
        right = [] if pair.right is None else self._code(pair.right, width - half - 1, current)
        rule = self._cursor_or("│", current)
        rows = []
        blanks = [Line(fill=side[0].fill if side else None, joint="") for side in (left, right)]
        for old, new in zip_longest(left, right):
            margin = (*_padded(old or blanks[0], half), rule, *(new or blanks[1]).margin)
            rows.append((new or blanks[1])._replace(margin=margin))
        return rows

    def _fold(self, hidden: str, heading: str, width: int, current: bool) -> list[Line]:
        palette = self._palette
        ink = style(palette.text if current else palette.faint)
        label = [(f"{'⋮':>{self._digits + 1}}   {hidden}", ink)]
        if heading := one_line(heading, _LONGEST_HEADING):
            label.append((f"{' · ' * bool(hidden)}{heading}", style(palette.faint)))
        shown = clip(label, width).spans
        rule = (f" {'─' * width}"[: max(width - cells(plain(shown)) - 1, 0)], style(palette.border))
        return [Line(margin=(*shown, rule))]

    def _finding(self, pinned: Pinned, width: int, current: bool) -> list[Line]:
        palette, finding = self._palette, pinned.finding
        glyph, colour = severity_mark(finding.severity, palette)
        colour = palette.faint if pinned.stale else colour
        spans = [
            (f"{finding.severity}  ", style(colour)),
            (finding.title, style(palette.muted if pinned.stale else palette.text, bold=True)),
        ]
        if finding in self.marked:
            pill = style(palette.background, palette.accent, bold=True)
            spans = [(" marked ", pill), (" ", style()), *spans]
        if finding.detail:
            parts = _CODE.split(f"\n{finding.detail}")
            spans += zip(parts, cycle([style(palette.muted), style(palette.type)]))
        if pinned.stale:
            words = f"\nStale: what was line {finding.line} has changed since the review."
            spans.append((words, style(palette.warning, italic=True)))
        return self._card(glyph, colour, spans, width, current)

    def _card(
        self, glyph: str, colour: str, spans: Sequence[Span], width: int, current: bool
    ) -> list[Line]:
        """Under the code that it is about: the new side's, if there are two."""
        left = (width - 1) // 2 if self.outline.split else 0
        margin = [(" " * (self._digits + 2), style())]
        if left:
            margin = [(" " * left, style()), self._cursor_or("│", current), *margin]
        room = min(width - len(plain(margin)) - 1, _WIDEST_NOTE)
        first, rest = ([(f"┃ {mark} ", style(colour, bold=True))] for mark in (glyph, " "))
        return indent(wrap(spans, room, first, rest, self._palette.surface), margin)


def _padded(line: Line, width: int) -> tuple[Span, ...]:
    padding = (" " * (width - cells(line.shown)), style(bgcolor=line.fill))
    return (*line.margin, *line.spans, padding)
