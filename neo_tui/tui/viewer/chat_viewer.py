"""The viewer whose actions, such as fixing a finding, go through the current chat."""

from typing import TYPE_CHECKING

from neo_tui.chat import undo
from neo_tui.chat.review.annotations import format_fix_prompt, undo_dismissal
from neo_tui.chat.router import TurnInput
from neo_tui.session.entries import FindingsDismissed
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
