"""The tabs, and the panes on either side of the transcript."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from textual import events
from textual.app import ComposeResult
from textual.containers import Container, Horizontal
from textual.widget import Widget

from neo_tui.chat.events import NOT_SAVED
from neo_tui.chat.faults import message_of
from neo_tui.chat.launch import Launch
from neo_tui.config.paths import Place
from neo_tui.config.printable import printable
from neo_tui.session.events import Recorded
from neo_tui.tui.backstage import Backstage
from neo_tui.tui.block_view import BlockView
from neo_tui.tui.chat_tab import ChatTab
from neo_tui.tui.render.palette import Palette
from neo_tui.tui.signals import Signals
from neo_tui.tui.tab import Tab
from neo_tui.tui.tab_bar import TabBar
from neo_tui.tui.transcript import Transcript

if TYPE_CHECKING:
    from neo_tui.tui.side_panes import SidePanes

SIDEBAR_FROM = 140  # columns


class Workbench(Widget):
    DEFAULT_CSS = """
    /* The frames are covered by what they hold, and would be drawn under it in every frame. */
    Workbench { layout: vertical; height: 1fr; visibility: hidden; }
    Workbench BlockView, Workbench Viewer, Tab > Horizontal { visibility: visible; }
    Workbench > Horizontal { height: 1fr; }
    Workbench #stage { width: 2fr; height: 1fr; }
    """

    def __init__(
        self,
        launch: Launch,
        session_id: str | None,
        tail: Sequence[Recorded],
        palette: Palette,
        backstage: Backstage,
        signals: Signals,
    ) -> None:
        super().__init__()
        self.palette, self.backstage, self.signals = palette, backstage, signals
        self.chat = ChatTab(launch, palette, backstage, session_id, tail)  # the one last looked at
        self.tab: Tab = self.chat
        self.tabs: list[Tab] = [self.tab]
        self.stage = Container(self.tab.transcript, id="stage")
        self.row = Horizontal(self.stage)
        self._reviews: dict[str, str] = {}  # the status of each pull request's, as last seen
        self._bar = TabBar(palette, self.choose, lambda tab: self.chat.attempt(self.close(tab)))

    @cached_property
    def panes(self) -> "SidePanes":
        from neo_tui.tui.side_panes import SidePanes

        return SidePanes(self)

    @property
    def place(self) -> Place:
        return self.chat.launch.config.place

    def compose(self) -> ComposeResult:
        yield from (self._bar, self.row, self.tab)

    async def add(self, tab: Tab) -> None:
        self.tabs.append(tab)
        tab.display = tab.transcript.display = False
        await self.stage.mount(tab.transcript)
        await self.mount(tab)
        self.choose(tab)

    async def add_chat(self) -> None:
        await self.add(ChatTab(self.chat.launch, self.palette, self.backstage, None))

    def choose(self, tab: Tab) -> None:
        if tab is not self.tab:
            self.tab.present(False)
            self.make_way()
        self.tab, self.chat = tab, tab if isinstance(tab, ChatTab) else self.chat
        tab.present(True)
        self.on_tab_changed()
        self.on_chat_tab_reviewed()

    def make_way(self) -> None:
        """Something is about to happen in the transcript, which the viewer may be covering."""
        if not self.stage.display:
            self.panes.close_viewer()

    def step(self, by: int) -> None:
        self.choose(self.tabs[(self.tabs.index(self.tab) + by) % len(self.tabs)])

    async def close(self, tab: Tab) -> None:
        """A chat always remains, since the other tabs and panes work through one."""
        if isinstance(tab, ChatTab):
            await tab.call(lambda chat: chat.require_idle())
            if not await tab.call(lambda chat: chat.save()):
                from neo_tui.tui.dialog import confirm

                if not await confirm(self, "Close this tab anyway?", NOT_SAVED):
                    return
            if not (others := [each for each in self._chats() if each is not tab]):
                await self.add_chat()
            elif self.chat is tab:
                self.chat = others[-1]
        if tab not in self.tabs:
            return
        if self.tab is tab:
            self.step(-1 if self.tabs.index(tab) else 1)
        self.tabs.remove(tab)
        self.on_tab_changed()
        tab.withdraw_question()
        self.chat.composer.recall.add(tab.composer.draft)
        self.chat.remember(tab.composer.draft)
        await self.backstage.run(tab.close_backstage)
        await tab.transcript.remove()
        await tab.remove()

    def reasons_to_stay(self) -> list[str]:
        """Describe what quitting would lose, and the work out of sight that it would cut short."""
        reasons = []
        for tab in list(self.tabs):
            tab.deliver()
            name = f"The tab “{tab.title}”"
            if tab.status.unsaved:
                reasons.append(f"{name} is not saved. {NOT_SAVED}")
            if tab is not self.tab and isinstance(tab, ChatTab) and tab.status.busy_since:
                reasons.append(f"{name} is at work, and would be interrupted.")
            if tab is not self.tab and tab.composer.text.strip():
                reasons.append(f"{name} has a message that you have not sent.")
        if "panes" in vars(self) and self.panes.unsent:
            reasons.append("The viewer has comments that you have not sent.")
        return reasons

    async def close_backstage(self) -> None:
        self._if_panes(lambda panes: self.chat.unsent.extend(panes.unsent))
        self.chat.unsent += [
            tab.composer.draft for tab in self.tabs if not isinstance(tab, ChatTab)
        ]
        await asyncio.gather(*(tab.close_backstage() for tab in self.tabs))

    def set_palette(self, palette: Palette) -> None:
        self.palette = palette
        for view in self.query(BlockView):
            view.palette = palette
        self._if_panes(lambda panes: panes.set_palette(palette))

    def lay_out(self) -> None:
        if self.app.size.width >= SIDEBAR_FROM or "panes" in vars(self):
            self.panes.arrange()

    def on_descendant_focus(self) -> None:
        self._if_panes(lambda panes: self.tab.show_focus(panes.focused))

    def on_paste(self, event: events.Paste) -> None:
        """The sidebar or the viewer has the focus, and no use for it."""
        self.tab.composer.take_over(event)

    def on_tab_changed(self) -> None:
        self._bar.list_tabs(self.tabs, self.tab)
        state = "? " * any(tab.question for tab in self.tabs) or "◐ " * bool(
            self.tab.status.busy_since
        )
        self.signals.title(f"{state}{self.tab.status.title or self.place.root.name} · neo")

    def on_tab_calling(self, event: Tab.Calling) -> None:
        self.signals.notify(event.text)
        if event.toast:
            self.toast(event.text)

    def on_chat_tab_reviewed(self) -> None:
        self._if_panes(lambda panes: panes.follow_chat())
        reviews = {run.id: run.status for run in self.chat.status.runs if run.agent == "review-pr"}
        for id, status in reviews.items():
            if status == "completed" and self._reviews.get(id, status) != status:
                self.panes.offer_draft(id)
        self._reviews = reviews

    def on_transcript_mention(self, event: Transcript.Mention) -> None:
        self.tab.attempt(self.panes.open_mention(event.path, event.line))

    def on_block_view_copied(self, event: BlockView.Copied) -> None:
        self.copy(event.text)

    def toast(self, text: str) -> None:
        self.app.notify(printable(text), markup=False)

    def report(self, work: Awaitable[str | None]) -> None:
        """Start some work whose outcome must be seen even if the viewer covers the transcript."""

        async def toasting() -> None:
            try:
                said = await work
            except Exception as error:
                said = message_of(error)
            if said:
                self.toast(said)

        self.chat.attempt(toasting())

    def copy(self, text: str) -> None:
        self.tab.attempt(self.signals.copy(text))
        self.tab.status_line.hint("Copied")

    def _chats(self) -> Iterator[ChatTab]:
        return (tab for tab in self.tabs if isinstance(tab, ChatTab))

    def _if_panes(self, use: Callable[["SidePanes"], None]) -> None:
        if "panes" in vars(self):
            use(self.panes)
