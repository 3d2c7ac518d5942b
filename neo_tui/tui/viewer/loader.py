"""Read subjects and pages for a review, off the screen's loop, so that none overtakes another."""

import asyncio
from collections.abc import Callable
from functools import partial
from typing import TypeVar

from neo_tui.chat.faults import message_of
from neo_tui.chat.review.page import Page, read_page
from neo_tui.chat.review.review import Review
from neo_tui.chat.review.subjects import Subject
from neo_tui.config.errors import NeoError
from neo_tui.tui.backstage import Backstage
from neo_tui.tui.render.syntax import load_lexer

T = TypeVar("T")


class Loader:
    def __init__(self, review: Review, backstage: Backstage) -> None:
        self.awaited = 0  # subjects that have been asked for, and are not shown yet
        self._review, self._backstage = review, backstage
        self._load: Callable[[], Subject] | None = None
        self._turn = asyncio.Lock()

    async def show(self, load: Callable[[], Subject], path: str, line: int | None) -> None:
        self.awaited += 1
        try:
            async with self._turn:
                subject, page = await self.off_loop(partial(_loaded, load, path))
                self._load = load
                self._review.open(subject, page, line)
        finally:
            self.awaited -= 1

    async def reload(self) -> None:
        async with self._turn:
            while self._load:
                path = self._review.page.path
                subject, page = await self.off_loop(partial(_loaded, self._load, path))
                if path == self._review.page.path:  # Else the person has moved on meanwhile.
                    self._review.refresh(subject, page)
                    return

    async def open(self, path: str) -> None:
        """It waits for no reload, since a key is waiting for it."""
        while subject := self._review.subject:
            page = await self.off_loop(partial(_read, subject, path))
            if subject is self._review.subject:
                self._review.open(subject, page)
                return

    async def off_loop(self, work: Callable[[], T]) -> T:
        return await self._backstage.run(lambda: asyncio.to_thread(work))


def _loaded(load: Callable[[], Subject], path: str) -> tuple[Subject | None, Page]:
    try:
        subject = load()
    except (NeoError, OSError) as error:
        return None, Page(path, notices=(str(error),))
    return subject, _read(subject, path)


def _read(subject: Subject, path: str) -> Page:
    try:
        page = read_page(subject, path)
    except Exception as error:  # A key's handler awaits this, and must not fail.
        return Page(path, notices=(message_of(error),))
    load_lexer(page.path)
    return page
