"""The viewer's title row, and its row of hints."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from neo_tui.chat.review.review import Review
from neo_tui.config.printable import printable
from neo_tui.config.wording import counted
from neo_tui.repo.diff import ChangedFile, Status
from neo_tui.tui.panel import Panel
from neo_tui.tui.render.line import Line, Span, cells, clip, plain
from neo_tui.tui.render.palette import Palette, style

_GAP = "  "


class Hint(NamedTuple):
    key: str
    label: str
    action: str = ""


class Hints(Panel):
    """As many as fit, and always the last ones, at the right."""

    def __init__(
        self, palette: Palette, current: Callable[[], tuple[str, list[Hint], list[Hint]]]
    ) -> None:
        """`current` gives a remark to lead with, the hints, and the last ones."""
        super().__init__(palette, self._lines)
        self.active = True  # Its keys are dimmed while another pane has the focus.
        self._current = current
        self._actions: list[str] = []  # for each character

    def action_under(self, index: int) -> str:
        return self._actions[index] if 0 <= index < len(self._actions) else ""

    def _lines(self, width: int, palette: Palette) -> list[Line]:
        remark, hints, last = self._current()
        room = width - sum(map(_width, last)) + len(_GAP) - 1  # Up to a margin of one.
        spans = [*clip([(f" {remark and remark + _GAP}", style(palette.text))], room).spans]
        self._actions = [""] * len(plain(spans))

        def add(hint: Hint, gap: str) -> None:
            key, label = (palette.accent, palette.muted) if self.active else (palette.faint,) * 2
            words = [(hint.key, style(key)), (f" {hint.label}", style(label))]
            spans.extend([*words, (gap, style())])
            self._actions += [hint.action] * len(plain(words)) + [""] * len(gap)

        for hint in hints:
            if cells(plain(spans)) + _width(hint) > room:
                break
            add(hint, _GAP)
        padding = " " * (room - cells(plain(spans)))
        spans.append((padding, style()))
        self._actions += [""] * len(padding)
        for hint in last:
            add(hint, _GAP * (hint is not last[-1]))
        return [_on_surface(spans, palette)]


def title_line(review: Review, loading: bool, width: int, palette: Palette) -> Line:
    page, subject = review.page, review.subject
    title = "Loading…" if loading else subject.title if subject else ""
    files = subject.files if subject else ()
    place = f"{files.index(page.file) + 1:,}/{len(files):,}" if page.file in files else ""
    noun = "comment" if review.is_draft else "finding"
    findings = counted(len(review.notes), noun) if review.notes else ""
    counts = _counts(page.file, palette) if page.file else []
    status = [_status(page.file, palette)] if page.file else []
    room = width - 2 - cells(plain([*status, *counts]))
    path = printable(page.path)
    if not path:
        path, title = title, ""
    # The path comes first: what stands at the right gives way to it, a part at a time.
    rights = [_joined(parts) for parts in ([title, findings, place], [findings, place], [place])]
    right = next((each for each in rights if cells(path + each) + 2 <= room), place)
    left = [*status, *_path(path, room - cells(right) - 2, bool(page.path), palette), *counts]
    spans = clip([(" ", style()), *left], width, [(f"{right} ", style(palette.muted))]).spans
    return _on_surface(spans, palette)


def _on_surface(spans: Iterable[Span], palette: Palette) -> Line:
    ground = style(bgcolor=palette.surface)
    return Line(tuple((text, ground + look) for text, look in spans), fill=palette.surface)


def _width(hint: Hint) -> int:
    return cells(f"{hint.key} {hint.label}{_GAP}")


def _joined(parts: Iterable[str]) -> str:
    return " · ".join(filter(None, parts))


def _path(path: str, room: int, is_path: bool, palette: Palette) -> Sequence[Span]:
    """A long one loses its start, since the end says more."""
    if len(path) > room > 1:
        path = "…" + path[1 - room :]
    folder, slash, name = path.rpartition("/") if is_path else ("", "", path)
    return [(folder + slash, style(palette.muted)), (name, style(palette.text, bold=True))]


def _status(file: ChangedFile, palette: Palette) -> Span:
    colours = {Status.ADDED: palette.good, Status.DELETED: palette.bad}
    return f"{file.status} ", style(colours.get(file.status, palette.warning), bold=True)


def _counts(file: ChangedFile, palette: Palette) -> list[Span]:
    sides = (("+", file.added, palette.good), ("−", file.removed, palette.bad))
    spans = [(f" {sign}{count:,}", style(colour)) for sign, count, colour in sides if count]
    return [(" ", style()), *spans]
