"""Tabs that follow a session of another process, such as a background run."""

from collections.abc import Awaitable, Callable
from functools import partial
from typing import Generic, TypeVar

from neo_tui.chat.feed import RunFeed, SessionFeed
from neo_tui.chat.startup import StartupOptions
from neo_tui.session.events import SavedEntry
from neo_tui.session.questions import Asker
from neo_tui.tui.bridge import Emit, ThreadBridge, WorkerLoop
from neo_tui.tui.render.palette import Palette
from neo_tui.tui.tabs.tab import Tab

F = TypeVar("F", bound=SessionFeed)


class FeedTab(Tab, Generic[F]):
    def __init__(
        self,
        launch: StartupOptions,
        palette: Palette,
        worker_loop: WorkerLoop,
        feed: Callable[[Emit, Asker], F],
    ) -> None:
        super().__init__(launch, palette)
        self._bridge: ThreadBridge[F] = ThreadBridge(worker_loop, self.handle_events, self.ask)
        self.opened = self._bridge.open(feed)

    def send(self, text: str) -> None:
        self.run_task(self._bridge.call(lambda feed: feed.submit(text)), give_back=text)

    def read(self, start: int, stop: int) -> Awaitable[list[SavedEntry]]:
        return self._bridge.call(lambda feed: feed.read(start, stop))

    def deliver(self) -> None:
        self._bridge.deliver()

    async def close_session(self) -> None:
        await self._bridge.close()


class RunTab(FeedTab[RunFeed]):
    def __init__(
        self, launch: StartupOptions, palette: Palette, worker_loop: WorkerLoop, run_id: str
    ) -> None:
        super().__init__(launch, palette, worker_loop, partial(RunFeed, launch, run_id))
        self.run_id = run_id
        self.composer.placeholder = "Nudge this run"
        self.status_line.interruptible = False
