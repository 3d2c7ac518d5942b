"""A background run's transcript on screen. What is typed here nudges it."""

from collections.abc import Awaitable

from neo_tui.chat.launch import Launch
from neo_tui.chat.run_feed import RunFeed
from neo_tui.session.events import Recorded
from neo_tui.tui.backstage import Backstage
from neo_tui.tui.link import Link
from neo_tui.tui.render.palette import Palette
from neo_tui.tui.tab import Tab


class RunTab(Tab):
    def __init__(self, launch: Launch, palette: Palette, backstage: Backstage, run_id: str) -> None:
        super().__init__(launch, palette)
        self.run_id = run_id
        self.composer.placeholder = "Nudge this run"
        self.status_line.interruptible = False
        self._link: Link[RunFeed] = Link(backstage, self.hear, self.ask)
        self.opened = self._link.open(lambda emit, asker: RunFeed(launch, run_id, emit, asker))

    def send(self, text: str) -> None:
        self.attempt(self._link.call(lambda feed: feed.submit(text)), give_back=text)

    def read(self, start: int, stop: int) -> Awaitable[list[Recorded]]:
        return self._link.call(lambda feed: feed.read(start, stop))

    def deliver(self) -> None:
        self._link.deliver()

    async def close_backstage(self) -> None:
        await self._link.close()
