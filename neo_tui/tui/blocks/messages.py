"""What the person and the model said."""

from collections.abc import Sequence

from neo_tui.session.entries import Command
from neo_tui.tui.blocks.item import Item, hanging, output_rows
from neo_tui.tui.render.line import Line, clip
from neo_tui.tui.render.markdown import Markdown
from neo_tui.tui.render.palette import Palette, style
from neo_tui.tui.render.stack import Stack

THINKING_ROWS = 2


class Typed(Item):
    def __init__(self, text: str) -> None:
        self.text = text

    def rows(self, width: int, palette: Palette) -> Sequence[Line]:
        glyph = ("› ", style(palette.accent, bold=True))
        rows = hanging(glyph, [(self.text, style(palette.text, bold=True))], width, palette.surface)
        return self.folded(rows, 12, palette)


class Said(Item):
    def __init__(self, text: str = "") -> None:
        self.markdown = Markdown(text)

    def append(self, text: str) -> None:
        self.markdown.append(text)

    def rows(self, width: int, palette: Palette) -> Sequence[Line]:
        return self.markdown.lines(width, palette)


class News(Said):
    """From outside the conversation, such as a run's report."""

    def rows(self, width: int, palette: Palette) -> Sequence[Line]:
        bar = [("▏ ", style(palette.accent))]
        return self.folded(Stack(super().rows(width - 2, palette), margin=bar), 14, palette)


class Thought(Item):
    """Folded, it shows its latest words, which lead up to whatever the model does next."""

    def __init__(self, text: str = "") -> None:
        self.text = text

    def append(self, text: str) -> None:
        self.text += text

    def rows(self, width: int, palette: Palette) -> Sequence[Line]:
        look, text = style(palette.faint, italic=True), self.text.strip()
        if not text:
            return []
        if self.unfolded:
            return hanging(("∴ ", style(palette.faint)), [(text, look)], width)
        rows = hanging(("  ", look), [(text.rpartition("\n")[2], look)], width)[-THINKING_ROWS:]
        return [rows[0]._replace(margin=(("∴ ", style(palette.faint)),)), *rows[1:]]


class Ran(Item):
    def __init__(self, ran: Command) -> None:
        self.ran = ran

    def rows(self, width: int, palette: Palette) -> Sequence[Line]:
        ran, glyph = self.ran, ("! ", style(palette.warning, bold=True))
        rows = hanging(
            glyph, [(ran.command, style(palette.text, bold=True))], width, palette.surface
        )
        rows += self.folded(output_rows(ran.output, width, palette), 30, palette, tail=True)
        if ran.status != 0:
            ending = "stopped" if ran.status is None else f"exit {ran.status}"
            rows.append(clip([(f"  ✗ {ending}", style(palette.bad))], width))
        return rows
