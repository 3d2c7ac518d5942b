"""The review loop: what the viewer asks for, done through the chat in front."""

from typing import TYPE_CHECKING

from neo_tui.chat import undo
from neo_tui.chat.review.findings import fix_message, undo_dismissal
from neo_tui.chat.router import Turn
from neo_tui.session.entries import Dismissed
from neo_tui.tui.viewer.keys import BINDINGS
from neo_tui.tui.viewer.viewer import Viewer

if TYPE_CHECKING:
    from neo_tui.tui.workbench import Workbench


class ChatViewer(Viewer):
    DEFAULT_CSS = "ChatViewer { width: 3fr; }"

    def __init__(self, bench: "Workbench") -> None:
        super().__init__(bench.palette, bench.backstage)
        self.run_id = ""  # of the run whose branch it shows
        self._bench = bench

    def on_viewer_closed(self) -> None:
        self._bench.panes.close_viewer()

    def on_viewer_failed(self, event: Viewer.Failed) -> None:
        self._bench.toast(event.text)

    def on_viewer_fix(self, event: Viewer.Fix) -> None:
        tab, message = self._bench.chat, fix_message(event.findings)
        if event.background:
            self._bench.report(tab.call(lambda chat: chat.background.fix(message)))
        else:
            self._say(message)

    def on_viewer_dismiss(self, event: Viewer.Dismiss) -> None:
        dismissed = Dismissed(tuple(each.finding for each in event.findings))
        self._bench.chat.attempt(self._bench.chat.call(lambda chat: chat.session.record(dismissed)))
        self._sync(f"Dismissed. {self._key_of(BINDINGS['undismiss'])} undoes it.")

    def on_viewer_undismiss(self) -> None:
        self._sync()
        self._bench.report(self._bench.chat.call(lambda chat: undo_dismissal(chat.session)))

    def on_viewer_commented(self, event: Viewer.Commented) -> None:
        about = (
            f"About the work of run {self.run_id}, on its own branch:\n\n" if self.run_id else ""
        )
        self._bench.chat.remember(about + event.text)
        self._say(about + event.text)

    def on_viewer_revert(self, event: Viewer.Revert) -> None:
        self._bench.report(
            self._bench.chat.call(lambda chat: undo.revert(chat, event.path, event.do))
        )

    def on_viewer_merge(self) -> None:
        from neo_tui.tui.board import merge

        self._bench.report(merge(self._bench, self.run_id))

    def _say(self, message: str) -> None:
        self._bench.choose(self._bench.chat)
        self._bench.make_way()
        tab = self._bench.chat
        tab.transcript.follow()
        # It quotes code and the model's words, where an @ or a $ must not attach anything.
        tab.attempt(tab.call(lambda chat: chat.post(Turn(message, message))), give_back=message)
