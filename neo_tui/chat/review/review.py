"""A review under way: the open page, the cursor in it, marked findings and unsent comments."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Sequence
from typing import TypeVar

from msgspec.structs import replace

from neo_tui.chat.review.comments import Comment
from neo_tui.chat.review.findings import Pinned
from neo_tui.chat.review.outline import Fold, Note, Outline, Pair, Stop, around
from neo_tui.chat.review.page import GAP, Page
from neo_tui.chat.review.subjects import Subject
from neo_tui.repo.hunks import Hunk
from neo_tui.role.results import Finding

T = TypeVar("T", int, str, tuple[int, int])


class Review:
    """Nothing here reads a file: to reach another one, it names the path for its caller to open."""

    def __init__(self) -> None:
        self.subject: Subject | None = None
        self.marked: frozenset[Finding] = frozenset()
        self.comments: list[Comment] = []
        self.is_draft = False  # The comments are for a pull request, and not for the model.
        self.whole = False
        self.pattern: re.Pattern[str] | None = None
        self.cursor = 0
        self.outline = Outline(Page(notices=("",)), {}, (), False)
        self._findings: list[Pinned] = []
        self._split = False
        self._unfolded: list[range] = []

    @property
    def page(self) -> Page:
        return self.outline.page

    @property
    def stop(self) -> Stop:
        return self.outline.stops[self.cursor]

    @property
    def index(self) -> int:
        return self.outline.index_at(self.cursor)

    @property
    def is_working_tree(self) -> bool:
        return self.subject is not None and self.subject.is_working_tree

    @property
    def findings(self) -> list[Pinned]:
        """In reading order. Their lines mean nothing in any tree but the working one."""
        return self._findings if self.is_working_tree else []

    @property
    def notes(self) -> Sequence[Note]:
        """What there is to go through, in reading order: the findings, or a draft's comments."""
        return sorted(self.comments, key=place_of) if self.is_draft else self.findings

    @property
    def hunk(self) -> Hunk | None:
        return self.page.hunk_at(self.index) if isinstance(self.stop, int | Pair) else None

    @property
    def chosen(self) -> tuple[Pinned, ...]:
        """The marked findings, or with none the one at the cursor."""
        marked = tuple(each for each in self.findings if each.finding in self.marked)
        return marked or ((self.stop,) if isinstance(self.stop, Pinned) else ())

    def open(self, subject: Subject | None, page: Page, line: int | None = None) -> None:
        """At a line, or at the finding on it. With none, at the first change."""
        self._take(subject, page, [])
        if line is None:
            self.cursor = self.outline.stop_of(page.first_changes()[0]) if page.hunks else 0
            return
        self.visit(page.index_of(line))
        if pinned := [each for each in self._findings_here() if each.line == line]:
            self.visit_note(pinned[0])

    def refresh(self, subject: Subject | None, page: Page) -> None:
        """Take a newer version of the page, and keep the place."""
        if page == self.page:
            self.subject = subject
        elif page.path == self.page.path and self.page.lines:
            stop, spot = self.stop, self.page.spot_at(self.index)
            self._take(subject, page, self._unfolded)
            self._return_to(stop, page.place_of(page.follow(spot).line))
        else:
            self.open(subject, page)

    def set_findings(self, findings: Iterable[Pinned]) -> None:
        ordered = sorted(dict.fromkeys(findings), key=place_of)
        if ordered != self._findings:
            self._findings = ordered
            self.marked &= {each.finding for each in ordered}
            self._rearrange()

    def set_split(self, split: bool) -> None:
        self._split = split
        if self.outline.split != (split and self.page.has_two_sides):
            self._rearrange()

    def toggle_whole(self) -> None:
        """Folding leaves the cursor on the fold that takes its line."""
        stop, index = self.stop, self.index
        self.whole, self._unfolded = not self.whole, []
        self._lay_out(self.page)
        self.cursor = self.outline.stop_of(index)
        if isinstance(stop, Note):
            self.visit_note(stop)

    def unfold(self, fold: Fold) -> None:
        self._unfolded.append(fold.lines)
        self._lay_out(self.page)
        self.visit(fold.lines.start)

    def move_to(self, position: int) -> None:
        self.cursor = max(0, min(position, len(self.outline.stops) - 1))

    def visit(self, index: int) -> None:
        if isinstance(self.outline.stops[self.outline.stop_of(index)], Fold):
            self._unfolded.append(around(index))
            self._lay_out(self.page)
        self.cursor = self.outline.stop_of(index)

    def visit_note(self, note: Note) -> None:
        if note in self.outline.stops:
            self.cursor = self.outline.stops.index(note)

    def step_hunk(self, by: int) -> bool:
        """False if there is no more that way on this page."""
        stops = [self.outline.stop_of(index) for index in self.page.first_changes()]
        if 0 <= (number := _neighbour(stops, self.cursor, by)) < len(stops):
            self.cursor = stops[number]
            return True
        return False

    def step_match(self, by: int) -> tuple[int, int]:
        """Which of how many matching lines it went to. With `by` 0, the cursor's own counts."""
        if self.pattern is None:
            return 0, 0
        search = self.pattern.search
        hits = [index for index, line in enumerate(self.page.lines) if search(line.text)]
        if not hits:
            return 0, 0
        # In the order of the screen, where two lines may share a stop.
        places = sorted({self._place(index): index for index in hits}.items())
        keys, here = [place for place, _ in places], self._place(self.index)
        number = (_neighbour(keys, here, by) if by else bisect_left(keys, here)) % len(keys)
        self.visit(places[number][1])
        return number + 1, len(places)

    def next_file(self, by: int) -> str | None:
        paths = [file.path for file in self.subject.files] if self.subject else []
        number = _neighbour(paths, self.page.path, by)
        return paths[number] if 0 <= number < len(paths) else None

    def next_note(self, by: int) -> Note:
        """Round and round, through all files."""
        notes = self.notes
        if isinstance(self.stop, Note) and self.stop in notes:
            return notes[(notes.index(self.stop) + by) % len(notes)]
        line = self.page.lines[self.index].new if self.page.lines else 0
        number = bisect_left(notes, (self.page.path, line), key=place_of) - (by < 0)
        return notes[number % len(notes)]

    def comment_here(self) -> Comment:
        """The one at the cursor, or a blank one for its line."""
        if isinstance(self.stop, Comment):
            return self.stop
        return Comment(self._source, self.page.path, self.page.spot_at(self.index))

    @property
    def can_comment(self) -> bool:
        lines = self.page.lines
        return bool(
            lines and not isinstance(self.stop, Fold | str) and lines[self.index].sign != GAP
        )

    def with_comment(self, comment: Comment, text: str) -> list[Comment]:
        """The comments as they would be if this one had another text. With none, it goes."""
        others = [each for each in self.comments if not _is_same(each, comment)]
        return [*others, replace(comment, text=text)] if text else others

    def set_comments(self, comments: list[Comment]) -> None:
        self.comments = comments
        self._rearrange()

    @property
    def _source(self) -> str:
        return self.subject.title if self.subject and not self.is_working_tree else ""

    def _place(self, index: int) -> tuple[int, int]:
        position = self.outline.stop_of(index)
        return position, 0 if isinstance(self.outline.stops[position], Pair) else index

    def _findings_here(self) -> list[Pinned]:
        return [each for each in self.findings if each.finding.file == self.page.path]

    def _take(self, subject: Subject | None, page: Page, unfolded: list[range]) -> None:
        self.subject, self._unfolded = subject, unfolded
        self.comments = [
            replace(each, spot=page.follow(each.spot)) if self._is_on(page, each) else each
            for each in self.comments
        ]
        self._lay_out(page)

    def _is_on(self, page: Page, comment: Comment) -> bool:
        return (comment.source, comment.path) == (self._source, page.path)

    def _lay_out(self, page: Page) -> None:
        notes: dict[Note, int] = {
            each: page.index_of(each.line)
            for each in self.findings
            if each.finding.file == page.path
        }
        notes |= {c: page.place_of(c.spot.line) for c in self.comments if self._is_on(page, c)}
        unfolded = [range(len(page.lines))] if self.whole or not page.hunks else self._unfolded
        self.outline = Outline(page, notes, unfolded, self._split and page.has_two_sides)

    def _rearrange(self) -> None:
        stop, index = self.stop, self.index
        self._lay_out(self.page)
        self._return_to(stop, index)

    def _return_to(self, stop: Stop, index: int) -> None:
        if isinstance(stop, Fold | str):
            self.cursor = self.outline.stop_of(index) if isinstance(stop, Fold) else 0
            return
        self.visit(index)
        if isinstance(stop, Note):
            notes: list[Note] = [*self._findings_here(), *self.comments]
            for note in notes:
                if _is_same(note, stop):
                    self.visit_note(note)


def place_of(note: Note) -> tuple[str, int]:
    if isinstance(note, Pinned):
        return note.finding.file, note.line
    return note.path, note.spot.line.new


def _is_same(one: Note, other: Note) -> bool:
    """Wherever its line has moved to."""
    if isinstance(one, Pinned) and isinstance(other, Pinned):
        return one.finding == other.finding
    return isinstance(one, Comment) and isinstance(other, Comment) and one.id == other.id


def _neighbour(ordered: Sequence[T], here: T, by: int) -> int:
    return bisect_right(ordered, here) if by > 0 else bisect_left(ordered, here) - 1
