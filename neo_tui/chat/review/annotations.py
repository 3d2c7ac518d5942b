"""Findings and user comments on lines of code, and prompts that ask the model to address them."""

from collections.abc import Iterable, Sequence
from functools import cache
from itertools import chain, count, repeat
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import Struct, field
from msgspec.structs import replace

from neo_tui.chat.review.page import AnchoredLine
from neo_tui.chat.review.subjects import read_file
from neo_tui.config.errors import NeoError
from neo_tui.config.format import code_fence, one_line, pluralize
from neo_tui.masking.masker import mask_known
from neo_tui.repo.anchors import find_line
from neo_tui.repo.diff import decode_lines
from neo_tui.role.results import Finding, format_finding
from neo_tui.session.entries import FindingsDismissed, ReviewReport
from neo_tui.session.store import SessionStore, live_entries

if TYPE_CHECKING:
    from neo_tui.session.session import Session

_QUOTED_CHARACTERS = 300


class ReviewComment(Struct, frozen=True):
    source: str  # the title of its subject, unless that is the working tree
    path: str
    anchored: AnchoredLine
    text: str = ""
    id: int = field(default_factory=count().__next__)  # It survives edits and moves.


def format_comments_prompt(comments: Sequence[ReviewComment]) -> str:
    if not comments:
        return ""
    which = "this comment" if len(comments) == 1 else f"these {len(comments)} comments"
    parts = [f"Address {which} on the code."]
    for comment in sorted(comments, key=lambda it: (it.source, it.path, it.anchored.line.new)):
        line = comment.anchored.line
        where = f"{comment.path}:{line.new}"
        if line.sign == "-":
            where = f"{comment.path}, the removed line {line.old}"
        source = f" (in {comment.source})" if comment.source else ""
        quote = one_line(mask_known(line.text), _QUOTED_CHARACTERS)
        quoted = [code_fence(quote)] if quote else []
        parts.append("\n".join([where + source, *quoted, comment.text]))
    return "\n\n".join(parts)


class AnchoredFinding(Struct, frozen=True):
    finding: Finding  # as it was reported, which is how `FindingsDismissed` names it
    anchor: str
    line: int
    stale: bool = False  # Its code has changed or gone, and `line` is where it was.


class Findings:
    """The findings of a session's last review, which the user may dismiss."""

    def __init__(self, session: "Session") -> None:
        self._session = session

    def list_open(self) -> list[AnchoredFinding]:
        """Return the findings of the last report that have not been dismissed since."""
        anchored, dismissals = _last_report(self._session.store)
        return [each for each in anchored if not any(each.finding in gone for gone in dismissals)]

    def dismiss(self, findings: Iterable[Finding]) -> None:
        self._session.record(FindingsDismissed(tuple(findings)))

    def undo_dismissal(self) -> str:
        """Undo the latest dismissal that is still in force, and return a message for the user."""
        _, dismissals = _last_report(self._session.store)
        if not dismissals:
            return "No finding is dismissed."
        self._session.record(FindingsDismissed(dismissals[-1], undone=True))
        return f"Brought back {pluralize(len(dismissals[-1]), 'finding')}."


def _last_report(store: SessionStore) -> tuple[list[AnchoredFinding], list[tuple[Finding, ...]]]:
    """Return the last report's findings, and the later dismissals that have not been undone."""
    anchored: list[AnchoredFinding] = []
    dismissals: list[tuple[Finding, ...]] = []
    for entry in live_entries(store, [ReviewReport, FindingsDismissed]):
        match entry:
            case ReviewReport(findings, anchors):
                pairs = zip(findings, chain(anchors, repeat("")), strict=False)
                anchored = [
                    AnchoredFinding(finding, anchor, finding.line) for finding, anchor in pairs
                ]
                dismissals = []
            case FindingsDismissed(findings, undone=False):
                dismissals.append(findings)
            case FindingsDismissed():
                del dismissals[-1:]
    return anchored, dismissals


def relocate_findings(root: Path, anchored: Iterable[AnchoredFinding]) -> list[AnchoredFinding]:
    """Return the findings at their lines in the files as they are now. This blocks."""

    @cache
    def lines(name: str) -> list[str] | None:
        try:
            return decode_lines(read_file(root, name))
        except NeoError:
            return None

    def locate(each: AnchoredFinding) -> AnchoredFinding:
        name, reported = each.finding.file, each.finding.line
        line = find_line(lines(name) or [], each.anchor) if each.anchor else reported
        return replace(each, line=line or reported, stale=line is None)

    return [locate(each) for each in anchored]


def format_fix_prompt(anchored: Sequence[AnchoredFinding]) -> str:
    """Return a self-contained prompt to fix findings, since a run has not seen the review."""
    which = "this finding" if len(anchored) == 1 else f"these {len(anchored)} findings"
    parts = [f"Fix {which} from a review: {'; '.join(each.finding.title for each in anchored)}"]
    for each in anchored:
        stale = "\n(that line has changed since, so it may be fixed already)" if each.stale else ""
        parts.append(format_finding(replace(each.finding, line=each.line)) + stale)
    closing = "Confirm a fault before you fix it, change nothing else, and run the relevant tests."
    return "\n\n".join([*parts, closing])
