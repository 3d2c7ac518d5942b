"""The line that ends every turn, and says what really happened."""

from neo_tui.config.wording import counted, duration
from neo_tui.session.entries import Receipt

_GLYPHS = {"completed": "✓", "unfinished": "○", "interrupted": "■"}
_ENDINGS = {"truncated": "cut short", "refused": "declined"}


def glyph_of(receipt: Receipt) -> str:
    return _GLYPHS.get(receipt.outcome, "✗")


def headline_of(receipt: Receipt) -> str:
    if receipt.outcome == "completed":
        return receipt.label or "Done"
    ending = _ENDINGS.get(receipt.outcome, receipt.outcome)
    return f"{receipt.label} {ending}" if receipt.label else ending.capitalize()


def details_of(receipt: Receipt) -> str:
    steps = []
    if receipt.steps:
        done, total = receipt.steps[0], counted(receipt.steps[1], "step")
        is_plan = receipt.outcome == "completed" and not done
        steps = [f"{total} planned" if is_plan else f"{done}/{total}"]
    findings = [] if receipt.findings is None else [counted(receipt.findings, "finding")]
    return " · ".join([*steps, *findings, duration(receipt.seconds), str(receipt.spend)])


def receipt_line(receipt: Receipt) -> str:
    return f"{glyph_of(receipt)} {headline_of(receipt)} · {details_of(receipt)}"
