"""The viewers that act through the current chat: one for changes, and one for a draft review."""

import asyncio
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from msgspec.structs import replace

from neo_tui.chat import undo
from neo_tui.chat.review.annotations import ReviewComment, format_fix_prompt, undo_dismissal
from neo_tui.chat.review.drafts import as_line_comment, offer_to_submit, open_draft
from neo_tui.chat.router import TurnInput
from neo_tui.runs import draft_reviews
from neo_tui.runs.order import Order
from neo_tui.session.entries import FindingsDismissed, ModelNotification
from neo_tui.store.database import Database, run_in_db_thread
from neo_tui.tui.screens import dialog
from neo_tui.tui.viewer.bars import InputRequest
from neo_tui.tui.viewer.keys import BINDINGS
from neo_tui.tui.viewer.viewer import Viewer

if TYPE_CHECKING:
    from neo_tui.tui.workbench import Workbench


class ChatViewer(Viewer):
    DEFAULT_CSS = "ChatViewer { width: 3fr; }"

    def __init__(self, bench: "Workbench") -> None:
        super().__init__(bench.palette, bench.worker_loop)
        self.run_id = ""  # of the run whose branch it shows
        self._workbench = bench

    def on_viewer_closed(self) -> None:
        self._workbench.panes.close_viewer()

    def on_viewer_failed(self, event: Viewer.Failed) -> None:
        self._workbench.toast(event.text)

    def on_viewer_fix(self, event: Viewer.Fix) -> None:
        tab, message = self._workbench.chat, format_fix_prompt(event.findings)
        if event.background:
            self._workbench.run_task_with_toast(tab.call(lambda chat: chat.background.fix(message)))
        else:
            self._send_to_chat(message)

    def on_viewer_dismiss(self, event: Viewer.Dismiss) -> None:
        dismissed = FindingsDismissed(tuple(each.finding for each in event.findings))
        self._workbench.chat.run_task(
            self._workbench.chat.call(lambda chat: chat.session.record(dismissed))
        )
        self._sync(f"Dismissed. {self._format_key(BINDINGS['undismiss'])} undoes it.")

    def on_viewer_undismiss(self) -> None:
        self._sync()
        self._workbench.run_task_with_toast(
            self._workbench.chat.call(lambda chat: undo_dismissal(chat.session))
        )

    def on_viewer_commented(self, event: Viewer.Commented) -> None:
        about = (
            f"About the work of run {self.run_id}, on its own branch:\n\n" if self.run_id else ""
        )
        self._workbench.chat.remember(about + event.text)
        self._send_to_chat(about + event.text)

    def on_viewer_revert(self, event: Viewer.Revert) -> None:
        self._workbench.run_task_with_toast(
            self._workbench.chat.call(lambda chat: undo.revert_by_hand(chat, event.path, event.do))
        )

    def on_viewer_merge(self) -> None:
        from neo_tui.tui.screens.runs_board import ask_and_merge

        self._workbench.run_task_with_toast(ask_and_merge(self._workbench, self.run_id))

    def _send_to_chat(self, message: str) -> None:
        self._workbench.select_tab(self._workbench.chat)
        self._workbench.uncover_transcript()
        tab = self._workbench.chat
        tab.transcript.follow()
        # It quotes code and the model's words, where an @ or a $ must not attach anything.
        tab.run_task(
            tab.call(lambda chat: chat.post(TurnInput(message, message))), give_back=message
        )


class DraftViewer(ChatViewer):
    """A pull request's diff with its draft comments. Each edit is saved, and only `S` posts."""

    # The user should see all the text that is posted in their name.
    DEFAULT_CSS = "DraftViewer ViewerInput, DraftViewer ViewerInput:focus { max-height: 80%; }"

    def __init__(self, bench: "Workbench") -> None:
        super().__init__(bench)
        self.review.is_draft = True
        self._summary = ""
        self._numbers: dict[int, int] = {}  # in the draft, by the id of a comment on screen
        self._save_lock = asyncio.Lock()
        self._is_saved = True  # whether every edit has been saved

    @property
    def unsent(self) -> str:
        return self._prompt.text.strip() if self._prompt.request else ""

    async def load(self, name: str) -> None:
        self._prompt.finish(accepted=False)
        project = self._workbench.project
        async with self._save_lock:
            opened = await self._workbench.worker_loop.run(
                lambda: run_in_db_thread(lambda db: open_draft(db, project, name))
            )
        self.run_id, self._summary = opened.draft.id, opened.draft.summary
        self._is_saved = True
        self._numbers = {comment.id: number for number, comment in opened.comments.items()}
        self.review.comments = [*opened.comments.values()]
        await self.show(lambda: opened.subject)
        if self.review.comments:
            self.review.go_to_note(self.review.notes[0])
            self._sync(jumped=True)

    def set_comment(self, comment: ReviewComment, text: str) -> None:
        super().set_comment(comment, text)
        numbers = self._numbers

        def save(db: Database, id: str) -> None:
            if comment.id in numbers:
                draft_reviews.set_comment(db, id, numbers[comment.id], text)
            elif text:
                added = as_line_comment(replace(comment, text=text))
                numbers[comment.id] = draft_reviews.add_comment(db, id, added)

        if text != comment.text:
            self._save(save)

    def action_send(self) -> None:
        def keep() -> None:
            if (text := self._prompt.text.strip()) != self._summary:
                self._summary = text
                self._save(lambda db, id: draft_reviews.set_summary(db, id, text))
            self._sync()

        def go_on(_: str) -> None:
            keep()
            self._workbench.run_task_with_toast(self._submit())

        lines = len(self._summary.splitlines())
        label = "The review's summary" + (f", {lines:,} lines" if lines > 1 else "")
        self._ask(InputRequest(label, "go on", go_on, keep), self._summary)

    def action_ask(self) -> None:
        about = ""
        if self.review.can_comment:
            comment = as_line_comment(self.review.comment_here())
            about = f" (about {draft_reviews.format_comment_location(comment)})"

        def start(typed: str) -> None:
            self._sync()
            if typed.strip():
                order = Order("ask-pr", typed.strip() + about, args={"review": self.run_id})
                self._workbench.run_task_with_toast(
                    self._workbench.chat.call(lambda chat: chat.background.start(order))
                )

        request = InputRequest("Ask about this revision", "ask", start, self._sync)
        self._confirm("Start a run to answer a question?", lambda: self._ask(request))

    def _save(self, write: Callable[[Database, str], None]) -> None:
        id = self.run_id

        async def in_turn() -> None:
            async with self._save_lock:
                was_saved, self._is_saved = self._is_saved, False
                await self._workbench.worker_loop.run(
                    lambda: run_in_db_thread(lambda db: write(db, id))
                )
                self._is_saved = was_saved

        self._workbench.run_task_with_toast(in_turn())

    async def _submit(self) -> str:
        async def choose(title: str, options: Sequence[str]) -> int | None:
            chosen = await dialog.choose(self._workbench, title, options)
            self._sync("Posting…" if chosen else "")
            return chosen

        async with self._save_lock:
            if not self._is_saved:
                return "An edit was not saved, so nothing was posted. /drafts shows what is saved."
            try:
                said = await offer_to_submit(self.run_id, choose)
            finally:
                self._sync()
        if said:
            self._workbench.panes.close_viewer()
            await self._workbench.chat.call(
                lambda chat: chat.session.record(ModelNotification(said))
            )
        return said
