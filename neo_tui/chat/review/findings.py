"""A session's open findings, where each one is now, and how the model is asked to fix some."""

from collections.abc import Iterable, Sequence
from functools import cache
from itertools import chain, repeat
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import Struct
from msgspec.structs import replace

from neo_tui.chat.review.subjects import read_file
from neo_tui.config.errors import NeoError
from neo_tui.config.wording import counted
from neo_tui.repo.anchors import find_line
from neo_tui.repo.hunks import lines_of
from neo_tui.role.results import Finding
from neo_tui.session.entries import Dismissed, Report
from neo_tui.session.log import Log
from neo_tui.session.timeline import live_entries

if TYPE_CHECKING:
    from neo_tui.session.session import Session


class Pinned(Struct, frozen=True):
    finding: Finding  # as it was reported, which is how `Dismissed` names it
    anchor: str
    line: int
    stale: bool = False  # Its code has changed or gone, and `line` is where it was.


def open_findings(log: Log) -> list[Pinned]:
    """Those of the last report that have not been dismissed since."""
    pinned, dismissals = _last_report(log)
    return [each for each in pinned if not any(each.finding in gone for gone in dismissals)]


def undo_dismissal(session: "Session") -> str:
    """Bring back the findings of the latest dismissal that still stands, and say so."""
    _, dismissals = _last_report(session.log)
    if not dismissals:
        return "No finding is dismissed."
    session.record(Dismissed(dismissals[-1], undone=True))
    return f"Brought back {counted(len(dismissals[-1]), 'finding')}."


def _last_report(log: Log) -> tuple[list[Pinned], list[tuple[Finding, ...]]]:
    """Return all its findings, and the dismissals since that have not been undone."""
    pinned: list[Pinned] = []
    dismissals: list[tuple[Finding, ...]] = []
    for entry in live_entries(log, [Report, Dismissed]):
        match entry:
            case Report(findings, anchors):
                pairs = zip(findings, chain(anchors, repeat("")), strict=False)
                pinned = [Pinned(finding, anchor, finding.line) for finding, anchor in pairs]
                dismissals = []
            case Dismissed(findings, undone=False):
                dismissals.append(findings)
            case Dismissed():
                del dismissals[-1:]
    return pinned, dismissals


def located(root: Path, pinned: Iterable[Pinned]) -> list[Pinned]:
    """Each at its line in the files as they are now. This blocks."""

    @cache
    def lines(name: str) -> list[str] | None:
        try:
            return lines_of(read_file(root, name))
        except NeoError:
            return None

    def locate(each: Pinned) -> Pinned:
        name, reported = each.finding.file, each.finding.line
        line = find_line(lines(name) or [], each.anchor) if each.anchor else reported
        return replace(each, line=line or reported, stale=line is None)

    return [locate(each) for each in pinned]


def fix_message(pinned: Sequence[Pinned]) -> str:
    """It stands alone, since a background run has not seen the review."""
    which = "this finding" if len(pinned) == 1 else f"these {len(pinned)} findings"
    parts = [f"Fix {which} from a review: {'; '.join(each.finding.title for each in pinned)}"]
    for each in pinned:
        finding = each.finding
        stale = " (that line has changed since, so it may be fixed already)" * each.stale
        heading = f"{finding.file}:{each.line}{stale}\n{finding.severity}: {finding.title}"
        parts.append(f"{heading}\n{finding.detail}".rstrip())
    closing = "Confirm a fault before you fix it, change nothing else, and run the relevant tests."
    return "\n\n".join([*parts, closing])
