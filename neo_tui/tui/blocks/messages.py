"""The transcript's blocks for messages, thinking, shell results, findings, receipts, notices and
the welcome text.
"""

from collections.abc import Sequence

from neo_tui.chat.format import receipt_details, receipt_glyph, receipt_headline
from neo_tui.chat.startup import StartupOptions
from neo_tui.config.format import format_tokens
from neo_tui.session.entries import Compacted, Receipt, ReviewReport, UserShellCommand
from neo_tui.tui.blocks.base import TranscriptBlock, render_output, wrap_hanging
from neo_tui.tui.render.line import BLANK, Line, Span, StackedRows, clip, wrap
from neo_tui.tui.render.markdown import Markdown
from neo_tui.tui.render.palette import Palette, severity_glyph_and_colour, style

THINKING_ROWS = 2
MAX_PHASES = 8
_API_KEY_NAMES = {"anthropic": "an Anthropic API key", "openai": "an OpenAI API key"}
_BASE_URL_VARIABLES = {"openai": "OPENAI_BASE_URL"}
_PREFIX_HINTS = (
    ("/", "commands"),
    ("@", "files"),
    ("$", "skills"),
    ("!", "shell"),
    ("F2", "actions"),
)


class UserMessage(TranscriptBlock):
    def __init__(self, text: str) -> None:
        self.text = text

    def rows(self, width: int, palette: Palette) -> Sequence[Line]:
        glyph = ("› ", style(palette.accent, bold=True))
        rows = wrap_hanging(
            glyph, [(self.text, style(palette.text, bold=True))], width, palette.surface
        )
        return self.folded(rows, 12, palette)


class AssistantMessage(TranscriptBlock):
    def __init__(self, text: str = "") -> None:
        self.markdown = Markdown(text)

    def append(self, text: str) -> None:
        self.markdown.append(text)

    def rows(self, width: int, palette: Palette) -> Sequence[Line]:
        return self.markdown.lines(width, palette)


class NotificationMessage(AssistantMessage):
    """A message from outside the conversation, such as a run's report."""

    def rows(self, width: int, palette: Palette) -> Sequence[Line]:
        bar = [("▏ ", style(palette.accent))]
        return self.folded(StackedRows(super().rows(width - 2, palette), margin=bar), 14, palette)


class Thinking(TranscriptBlock):
    """The model's thinking. When folded it shows the end, which leads to the next action."""

    def __init__(self, text: str = "") -> None:
        self.text = text

    def append(self, text: str) -> None:
        self.text += text

    def rows(self, width: int, palette: Palette) -> Sequence[Line]:
        look, text = style(palette.faint, italic=True), self.text.strip()
        if not text:
            return []
        if self.unfolded:
            return wrap_hanging(("∴ ", style(palette.faint)), [(text, look)], width)
        rows = wrap_hanging(("  ", look), [(text.rpartition("\n")[2], look)], width)[
            -THINKING_ROWS:
        ]
        return [rows[0]._replace(margin=(("∴ ", style(palette.faint)),)), *rows[1:]]


class ShellResult(TranscriptBlock):
    def __init__(self, ran: UserShellCommand) -> None:
        self.ran = ran

    def rows(self, width: int, palette: Palette) -> Sequence[Line]:
        ran, glyph = self.ran, ("! ", style(palette.warning, bold=True))
        rows = wrap_hanging(
            glyph, [(ran.command, style(palette.text, bold=True))], width, palette.surface
        )
        rows += self.folded(render_output(ran.output, width, palette), 30, palette, tail=True)
        if ran.status != 0:
            ending = "stopped" if ran.status is None else f"exit {ran.status}"
            rows.append(clip([(f"  ✗ {ending}", style(palette.bad))], width))
        return rows


class FindingList(TranscriptBlock):
    def __init__(self, report: ReviewReport) -> None:
        self.findings = report.findings

    def rows(self, width: int, palette: Palette) -> Sequence[Line]:
        rows: list[Line] = []
        for finding in self.findings:
            glyph, colour = severity_glyph_and_colour(finding.severity, palette)
            heading = [
                (f"{finding.severity}  ", style(colour)),
                (f"{finding.file}:{finding.line}  ", style(palette.accent)),
                (finding.title, style(palette.text, bold=True)),
            ]
            if rows:
                rows.append(BLANK)
            rows += wrap_hanging((f"{glyph} ", style(colour, bold=True)), heading, width)
            if finding.detail:
                rows += wrap_hanging(
                    ("  ", style()), [(finding.detail, style(palette.muted))], width
                )
        return rows


class ReceiptLine(TranscriptBlock):
    def __init__(self, receipt: Receipt) -> None:
        self.receipt = receipt

    def rows(self, width: int, palette: Palette) -> Sequence[Line]:
        receipt = self.receipt
        colours = {
            "completed": palette.good,
            "unfinished": palette.warning,
            "interrupted": palette.warning,
        }
        colour = colours.get(receipt.outcome, palette.bad)
        if receipt.outcome == "completed" and not receipt.label:
            colour = palette.faint  # An ordinary turn that went well needs no attention.
        spans = [
            (receipt_headline(receipt), style(colour, bold=colour != palette.faint)),
            (f" · {receipt_details(receipt)}", style(palette.faint)),
            (receipt.reason and f"\n{receipt.reason}", style(palette.text)),
        ]
        return wrap_hanging((f"{receipt_glyph(receipt)} ", style(colour)), spans, width)


class NoticeBlock(TranscriptBlock):
    def __init__(self, text: str, warning: bool = False) -> None:
        self.text, self.warning = text, warning

    def rows(self, width: int, palette: Palette) -> Sequence[Line]:
        glyph = ("! ", style(palette.warning)) if self.warning else ("· ", style(palette.faint))
        return wrap_hanging(glyph, [(self.text, style(palette.muted))], width)


class CompactionDivider(TranscriptBlock):
    def __init__(self, compacted: Compacted) -> None:
        self.compacted = compacted

    def rows(self, width: int, palette: Palette) -> Sequence[Line]:
        words = (
            f" Compacted from {format_tokens(self.compacted.tokens_before)} tokens · click to read "
        )
        rule = style(palette.border)
        spans = [
            ("──", rule),
            (words, style(palette.faint)),
            ("─" * (width - len(words) - 2), rule),
        ]
        summary = render_output(self.compacted.summary, width, palette) if self.unfolded else []
        return [clip(spans, width), *summary]


class Welcome(TranscriptBlock):
    def __init__(self, launch: StartupOptions, needs_key: bool) -> None:
        self.phases = list(launch.phases.values())[:MAX_PHASES]
        self.needs_key = needs_key
        self.provider = launch.config.settings.provider

    def rows(self, width: int, palette: Palette) -> Sequence[Line]:
        accent, muted, faint = style(palette.accent), style(palette.muted), style(palette.faint)
        title = [("neo", style(palette.accent, bold=True)), ("  Ask, or run a phase.", muted)]
        column = max(len(phase.name) for phase in self.phases) + 4
        phases = [
            clip(
                [(f"/{phase.name}".ljust(column), style(palette.text)), (phase.description, faint)],
                width,
            )
            for phase in self.phases
        ]
        prefixes = [
            span for key, use in _PREFIX_HINTS for span in ((key, muted), (f" {use}   ", faint))
        ]
        rows = [clip(title, width), BLANK, *phases, BLANK, clip(prefixes, width)]
        if self.needs_key:
            text = style(palette.text)
            ways: list[Span] = [
                ("To get going, ", text),
                (f"paste {_API_KEY_NAMES.get(self.provider, 'an API key')}", accent),
                (" below and press Enter.\nOr set ", text),
                (_BASE_URL_VARIABLES.get(self.provider, "ANTHROPIC_BASE_URL"), accent),
                (" to a local server, such as llama.cpp.", text),
            ]
            rows += [BLANK, *wrap(ways, width)]
        return rows
