"""What the viewer offers in a picker: every file, and its own keys."""

from collections.abc import Awaitable, Callable, Iterable
from functools import cache
from typing import Any

from textual.binding import Binding

from neo_tui.chat.pickers import FuzzyPathFinder
from neo_tui.chat.review.subjects import ReviewSubject
from neo_tui.config.errors import NeoError
from neo_tui.tui.screens.picker import Choice, PickerSource

_MAX_FILES = 200


def file_source(
    subject: ReviewSubject, run_in_thread: Callable[[Any], Awaitable[Any]]
) -> PickerSource[str]:
    """Return a picker source of all files, with the changed ones first."""
    notes = {file.path: f"{file.status} +{file.added} −{file.removed}" for file in subject.files}

    @cache
    def finders() -> tuple[FuzzyPathFinder, FuzzyPathFinder]:
        try:
            return FuzzyPathFinder(notes), FuzzyPathFinder(subject.list_paths())
        except NeoError:  # The commit has gone, and opening a file will say so.
            return FuzzyPathFinder(notes), FuzzyPathFinder(())

    def find(query: str) -> list[Choice[str]]:
        changed, every = (finder.find(query, _MAX_FILES) for finder in finders())
        paths = dict.fromkeys([*(changed if query else list(notes)[:_MAX_FILES]), *every])
        return [Choice(path, path, notes.get(path, "")) for path in paths]

    return PickerSource("Open a file", lambda query, _: run_in_thread(lambda: find(query.strip())))


def key_source(bindings: Iterable[tuple[Binding, str]]) -> PickerSource[str]:
    """Return a picker source of actions, given each binding with its displayed key."""
    choices = [Choice(binding.action, binding.description, key) for binding, key in bindings]

    async def find(query: str, _: bool) -> list[Choice[str]]:
        return [choice for choice in choices if query.lower() in choice.title.lower()]

    return PickerSource("The viewer's keys", find)
