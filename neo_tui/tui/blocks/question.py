"""A question for the user, shown in the transcript so that a long one can be read whole."""

import asyncio
import time
from collections.abc import Sequence

from neo_tui.chat.events import ANSWER_DELAY_SECONDS
from neo_tui.session.questions import Answer, Question
from neo_tui.tui.blocks.base import TranscriptBlock, wrap_hanging
from neo_tui.tui.render.code import render_code
from neo_tui.tui.render.diff import render_diff
from neo_tui.tui.render.line import BLANK, Line, cell_width, clip, indent, wrap
from neo_tui.tui.render.palette import Palette, style

MAX_ITEMS = 10


class QuestionBox(TranscriptBlock):
    numbered = True

    def __init__(self, question: Question) -> None:
        self.question = question
        self.answer: asyncio.Future[Answer] = asyncio.get_running_loop().create_future()
        self.removed = asyncio.Event()
        self.chosen = 0
        # Whether Enter alone chooses. Typing disarms it, and an arrow key arms it.
        self.armed = question.topic != "limit"
        self.shown_at = time.monotonic()
        self._options_by_row: dict[int, int] = {}

    def accepts_key_at(self, moment: float, last_typed: float) -> bool:
        """Return whether a key pressed at `moment` may answer the question.

        A key just after the question appeared, or just after typing, was meant for the composer.
        """
        return moment - max(self.shown_at, last_typed) >= ANSWER_DELAY_SECONDS

    def note_typing(self, moment: float) -> None:
        """Restart the answer delay if it is still running, since the user has not read the box."""
        if not self.accepts_key_at(moment, 0):
            self.shown_at = max(self.shown_at, moment)

    def move(self, by: int) -> None:
        self.armed = True
        self.chosen = (self.chosen + by) % max(1, len(self.question.options))

    def set_answer(self, answer: Answer) -> None:
        if not self.answer.done():
            self.answer.set_result(answer)

    def option_clicked(self, row: int) -> int | None:
        return self._options_by_row.get(row) if self.accepts_key_at(time.monotonic(), 0) else None

    @property
    def key_hints(self) -> str:
        if not self.question.options:
            return "type an answer"
        choosing = "↑↓ enter" if self.armed else "↑↓ then enter, or a number"
        return f"{choosing}, or type an answer" if self.question.takes_words else choosing

    def rows(self, width: int, palette: Palette) -> Sequence[Line]:
        question, room = self.question, width - 4
        inside = wrap([(question.title, style(palette.text, bold=True))], room)
        if question.path:
            inside += wrap([(question.path, style(palette.accent))], room)
        if question.command:
            inside += render_code(question.command, "bash", room, palette)
        if question.diff:
            inside += render_diff(question.diff, question.path, room, palette)
        if ticks := question.ticks:
            for index in range(min(len(ticks.items), MAX_ITEMS)):
                inside += wrap([(ticks.label(index), style(palette.text))], room)
            more = "… " if len(ticks.items) > MAX_ITEMS else ""
            hint = f"{more}{ticks.summary} · tab lists them, to untick some"
            inside += wrap([(hint, style(palette.accent))], room)
        if question.note:
            inside += wrap([(question.note, style(palette.muted))], room)
        if question.options:
            inside.append(BLANK)
        self._options_by_row = {}
        for number, option in enumerate(question.options):
            chosen = self.armed and number == self.chosen
            glyph = "› " if number == self.chosen else "  "
            if self.numbered:
                glyph += f"{number + 1} "
            look = style(palette.accent if chosen else palette.text, bold=chosen)
            for row in wrap_hanging(
                (glyph, style(palette.accent if chosen else palette.faint)), [(option, look)], room
            ):
                self._options_by_row[len(inside) + 2] = number  # Below the gap and the border.
                inside.append(row)
        keys = f" {self.key_hints} "
        edge = style(palette.accent)
        bottom = [
            ("╰─", edge),
            (keys, style(palette.faint)),
            ("─" * (width - len(keys) - 3) + "╯", edge),
        ]
        return [
            Line(margin=(("╭" + "─" * (width - 2) + "╮", edge),)),
            *(_add_right_border(row, width, palette) for row in indent(inside, [("│ ", edge)])),
            Line(margin=clip(bottom, width).spans),
        ]


def _add_right_border(row: Line, width: int, palette: Palette) -> Line:
    padding = (" " * (width - 2 - cell_width(row.shown)), style(bgcolor=row.fill))
    return row._replace(spans=(*row.spans, padding, (" │", style(palette.accent))), fill=None)
