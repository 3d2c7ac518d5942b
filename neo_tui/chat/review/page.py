"""Build the page of one reviewed file: all its new lines, with the removed ones between them."""

import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import count, repeat
from operator import attrgetter
from typing import NamedTuple

from msgspec.structs import replace

from neo_tui.chat.review.subjects import ReviewSubject, is_link, relative_name
from neo_tui.config.errors import NeoError
from neo_tui.repo.anchors import find_line, make_anchor
from neo_tui.repo.diff import (
    ChangedFile,
    DiffLine,
    FileFlag,
    FileStatus,
    Hunk,
    decode_lines,
    parse_hunks,
)

GAP_SIGN = "@"  # the sign of a line that stands for some that could not be read

_MODES = re.compile(r"^old mode \d*(\d{3})\nnew mode \d*(\d{3})$", re.MULTILINE)
_FLAG_NOTES = {
    FileFlag.CONFLICTED: "This file has unresolved conflicts.",
    FileFlag.FILTERED: "Git stores this file through a filter, so unstaged edits are not marked.",
    FileFlag.REPOSITORY: "This is a repository of its own, and the work in it is not shown.",
}


class AnchoredLine(NamedTuple):
    """A line, in a form that can be found in another version of the page."""

    line: DiffLine
    anchor: str


@dataclass(frozen=True)
class FilePage:
    path: str = ""
    file: ChangedFile | None = None
    notices: tuple[str, ...] = ()
    texts: Sequence[str] = ()  # the new side, if it could be read
    lines: Sequence[DiffLine] = field(default=(), compare=False)
    hunks: dict[range, Hunk] = field(default_factory=dict, compare=False)  # by range of `lines`

    @property
    def is_deleted(self) -> bool:
        return self.file is not None and self.file.status is FileStatus.DELETED

    @property
    def has_two_sides(self) -> bool:
        one_sided = (FileStatus.ADDED, FileStatus.DELETED)
        return bool(self.hunks and self.file and self.file.status not in one_sided)

    def index_of(self, number: int) -> int:
        """Return the index of the line with this number, or of the nearest one."""
        side = attrgetter("old" if self.is_deleted else "new")
        return max(bisect_right(self.lines, number, key=side) - 1, 0)

    def index_of_diff_line(self, line: DiffLine) -> int:
        if line.sign == "-" and self.lines:
            index = bisect_right(self.lines, line.old, key=attrgetter("old")) - 1
            if (self.lines[index].sign, self.lines[index].text) == (line.sign, line.text):
                return index
        return self.index_of(line.new)

    def anchored_line_at(self, index: int) -> AnchoredLine:
        return AnchoredLine(self.lines[index], make_anchor(self.texts, self.lines[index].new))

    def relocate(self, anchored: AnchoredLine) -> AnchoredLine:
        number = find_line(self.texts, anchored.anchor) or anchored.line.new
        return AnchoredLine(replace(anchored.line, new=number), anchored.anchor)

    def hunk_at(self, index: int) -> Hunk | None:
        return next((hunk for span, hunk in self.hunks.items() if index in span), None)

    def first_changes(self) -> list[int]:
        """Return the index of each hunk's first changed line."""
        return [next((at for at in span if self.lines[at].sign != " "), 0) for span in self.hunks]


def read_page(subject: ReviewSubject, path: str = "") -> FilePage:
    """Read the page of a file, or with no path of the subject's first file. This blocks."""
    first = subject.first or next((file.path for file in subject.files), "")
    notices = [subject.caveat] if subject.caveat else []
    if not (path := relative_name(subject.root, path) if path else first):
        return FilePage(notices=("Nothing has changed.", *notices))
    file = next((file for file in subject.files if file.path == path), None)
    hunks = parse_hunks(file.diff) if file else []
    notices += _notices(file, hunks) if file else ()
    texts: list[str] = []
    try:
        if not (file and (file.status is FileStatus.DELETED or is_link(file))):
            texts = _new_side(subject, path, hunks)
            if not texts:
                notices.append("This file is empty.")
            if file and FileFlag.BINARY in file.flags:
                notices.append("Git treats this file as binary, so its changes are not marked.")
    except NeoError as error:
        notices.append(str(error))
    lines, placed = _interleave_hunks(texts, hunks)
    return FilePage(path, file, tuple(notices), texts, lines, placed)


def _new_side(subject: ReviewSubject, path: str, hunks: list[Hunk]) -> list[str]:
    texts = decode_lines(subject.read(path))
    for line in (line for hunk in hunks for line in hunk.lines if line.sign != "-"):
        if line.new > len(texts) or (
            texts[line.new - 1] != line.text
            and _normalise_line(texts[line.new - 1]) != _normalise_line(line.text)
        ):
            raise NeoError("The file no longer matches this diff, so only the hunks are shown.")
    return texts


def _normalise_line(text: str) -> str:
    return text.encode(errors="surrogateescape").decode("utf-8-sig", "replace").rstrip("\r")


def _interleave_hunks(
    texts: list[str], hunks: list[Hunk]
) -> tuple[list[DiffLine], dict[range, Hunk]]:
    lines: list[DiffLine] = []
    placed = {}
    old = new = 1

    def unchanged(stop: int) -> Iterator[DiffLine]:
        return map(DiffLine, repeat(" "), count(old), count(new), texts[new - 1 : stop])

    for hunk in hunks:
        first, last = hunk.lines[0], hunk.lines[-1]
        if texts:
            lines += unchanged(first.new - 1)
        elif first.new > new:
            lines.append(DiffLine(GAP_SIGN, old, new, hunk.heading))
        placed[range(len(lines), len(lines) + len(hunk.lines))] = hunk
        lines += hunk.lines
        old, new = last.old + (last.sign != "+"), last.new + (last.sign != "-")
    lines += unchanged(len(texts))
    return lines, placed


def _notices(file: ChangedFile, hunks: list[Hunk]) -> Iterator[str]:
    if file.old_path:
        same = not hunks and FileFlag.BINARY not in file.flags
        yield f"Renamed from {file.old_path}{', with no other change' if same else ''}."
    if file.status is FileStatus.DELETED:
        yield f"This {'binary ' if FileFlag.BINARY in file.flags else ''}file was deleted."
    if is_link(file):
        yield "This is, or was, a link or a submodule. The diff shows where it points."
    if modes := _MODES.search(file.diff):
        yield f"The mode changed from {modes[1]} to {modes[2]}."
    ends = {(ln.sign, ln.text.endswith("\r")) for hunk in hunks for ln in hunk.lines if ln.ended}
    for was, now, words in ((True, False, "CRLF to LF"), (False, True, "LF to CRLF")):
        if {end for end in ends if end[0] != " "} == {("-", was), ("+", now)}:
            yield f"Line ends changed from {words}."
    yield from (words for flag, words in _FLAG_NOTES.items() if flag in file.flags)
