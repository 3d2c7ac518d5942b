"""What neo itself has to say: findings, receipts and notices."""

from collections.abc import Sequence

from neo_tui.chat.receipts import details_of, glyph_of, headline_of
from neo_tui.config.wording import tokens
from neo_tui.session.entries import Compacted, Receipt, Report
from neo_tui.tui.blocks.item import Item, hanging, output_rows
from neo_tui.tui.render.line import BLANK, Line, clip
from neo_tui.tui.render.palette import Palette, style
from neo_tui.tui.render.severity import severity_mark


class FindingList(Item):
    def __init__(self, report: Report) -> None:
        self.findings = report.findings

    def rows(self, width: int, palette: Palette) -> Sequence[Line]:
        rows: list[Line] = []
        for finding in self.findings:
            glyph, colour = severity_mark(finding.severity, palette)
            heading = [
                (f"{finding.severity}  ", style(colour)),
                (f"{finding.file}:{finding.line}  ", style(palette.accent)),
                (finding.title, style(palette.text, bold=True)),
            ]
            rows += [BLANK] * bool(rows) + hanging(
                (f"{glyph} ", style(colour, bold=True)), heading, width
            )
            if finding.detail:
                rows += hanging(("  ", style()), [(finding.detail, style(palette.muted))], width)
        return rows


class ReceiptLine(Item):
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
            (headline_of(receipt), style(colour, bold=colour != palette.faint)),
            (f" · {details_of(receipt)}", style(palette.faint)),
            (receipt.reason and f"\n{receipt.reason}", style(palette.text)),
        ]
        return hanging((f"{glyph_of(receipt)} ", style(colour)), spans, width)


class Remark(Item):
    def __init__(self, text: str, warning: bool = False) -> None:
        self.text, self.warning = text, warning

    def rows(self, width: int, palette: Palette) -> Sequence[Line]:
        glyph = ("! ", style(palette.warning)) if self.warning else ("· ", style(palette.faint))
        return hanging(glyph, [(self.text, style(palette.muted))], width)


class Compaction(Item):
    def __init__(self, compacted: Compacted) -> None:
        self.compacted = compacted

    def rows(self, width: int, palette: Palette) -> Sequence[Line]:
        words = f" Compacted from {tokens(self.compacted.tokens_before)} tokens · click to read "
        rule = style(palette.border)
        spans = [
            ("──", rule),
            (words, style(palette.faint)),
            ("─" * (width - len(words) - 2), rule),
        ]
        summary = output_rows(self.compacted.summary, width, palette) if self.unfolded else []
        return [clip(spans, width), *summary]
