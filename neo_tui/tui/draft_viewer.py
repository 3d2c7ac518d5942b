"""A pull request's diff with its draft comments. Each edit is saved, and only `S` posts."""

import asyncio
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from msgspec.structs import replace

from neo_tui.chat.review.comments import Comment
from neo_tui.chat.review.drafts import as_line_comment, offer_to_submit, open_draft
from neo_tui.runs.drafts import records
from neo_tui.runs.order import Order
from neo_tui.session.entries import Told
from neo_tui.store.database import Database
from neo_tui.store.threads import off_loop
from neo_tui.tui import dialog
from neo_tui.tui.reviewing import ChatViewer
from neo_tui.tui.viewer.prompt import Request

if TYPE_CHECKING:
    from neo_tui.tui.workbench import Workbench


class DraftViewer(ChatViewer):
    # What goes out in the person's name should be in sight.
    DEFAULT_CSS = "DraftViewer Prompt, DraftViewer Prompt:focus { max-height: 80%; }"

    def __init__(self, bench: "Workbench") -> None:
        super().__init__(bench)
        self.review.is_draft = True
        self._summary = ""
        self._numbers: dict[int, int] = {}  # in the draft, by the id of a comment on screen
        self._in_turn = asyncio.Lock()
        self._is_saved = True  # all that is on screen

    @property
    def unsent(self) -> str:
        return self._prompt.text.strip() if self._prompt.request else ""

    async def load(self, name: str) -> None:
        self._prompt.finish(accepted=False)
        place = self._bench.place
        async with self._in_turn:
            opened = await self._bench.backstage.run(
                lambda: off_loop(lambda db: open_draft(db, place, name))
            )
        self.run_id, self._summary = opened.draft.id, opened.draft.summary
        self._is_saved = True
        self._numbers = {comment.id: number for number, comment in opened.comments.items()}
        self.review.comments = [*opened.comments.values()]
        await self.show(lambda: opened.subject)
        if self.review.comments:
            self.review.visit_note(self.review.notes[0])
            self._sync(jumped=True)

    def set_comment(self, comment: Comment, text: str) -> None:
        super().set_comment(comment, text)
        numbers = self._numbers

        def save(db: Database, id: str) -> None:
            if comment.id in numbers:
                records.set_comment(db, id, numbers[comment.id], text)
            elif text:
                added = as_line_comment(replace(comment, text=text))
                numbers[comment.id] = records.add_comment(db, id, added)

        if text != comment.text:
            self._save(save)

    def action_send(self) -> None:
        def keep() -> None:
            if (text := self._prompt.text.strip()) != self._summary:
                self._summary = text
                self._save(lambda db, id: records.set_summary(db, id, text))
            self._sync()

        def go_on(_: str) -> None:
            keep()
            self._bench.report(self._submit())

        lines = len(self._summary.splitlines())
        label = "The review's summary" + f", {lines:,} lines" * (lines > 1)
        self._ask(Request(label, "go on", go_on, keep), self._summary)

    def action_ask(self) -> None:
        about = ""
        if self.review.can_comment:
            about = f" (about {records.where(as_line_comment(self.review.comment_here()))})"

        def start(typed: str) -> None:
            self._sync()
            if typed.strip():
                order = Order("ask-pr", typed.strip() + about, args={"review": self.run_id})
                self._bench.report(self._bench.chat.call(lambda chat: chat.background.start(order)))

        request = Request("Ask about this revision", "ask", start, self._sync)
        self._confirm("Start a run to answer a question?", lambda: self._ask(request))

    def _save(self, write: Callable[[Database, str], None]) -> None:
        id = self.run_id

        async def in_turn() -> None:
            async with self._in_turn:
                was_saved, self._is_saved = self._is_saved, False
                await self._bench.backstage.run(lambda: off_loop(lambda db: write(db, id)))
                self._is_saved = was_saved

        self._bench.report(in_turn())

    async def _submit(self) -> str:
        async def choose(title: str, options: Sequence[str]) -> int | None:
            chosen = await dialog.choose(self._bench, title, options)
            self._sync("Posting…" if chosen else "")
            return chosen

        async with self._in_turn:
            if not self._is_saved:
                return "An edit was not saved, so nothing was posted. /drafts shows what is saved."
            try:
                said = await offer_to_submit(self.run_id, choose)
            finally:
                self._sync()
        if said:
            self._bench.panes.close_viewer()
            await self._bench.chat.call(lambda chat: chat.session.record(Told(said)))
        return said
