"""A tab for what another process does."""

from collections.abc import Awaitable, Callable
from typing import Generic, TypeVar

from neo_tui.chat.feed import Feed
from neo_tui.chat.launch import Launch
from neo_tui.session.events import Recorded
from neo_tui.session.questions import Asker
from neo_tui.tui.backstage import Backstage
from neo_tui.tui.link import Emit, Link
from neo_tui.tui.render.palette import Palette
from neo_tui.tui.tab import Tab

F = TypeVar("F", bound=Feed)


class FeedTab(Tab, Generic[F]):
    def __init__(
        self,
        launch: Launch,
        palette: Palette,
        backstage: Backstage,
        feed: Callable[[Emit, Asker], F],
    ) -> None:
        super().__init__(launch, palette)
        self._link: Link[F] = Link(backstage, self.hear, self.ask)
        self.opened = self._link.open(feed)

    def send(self, text: str) -> None:
        self.attempt(self._link.call(lambda feed: feed.submit(text)), give_back=text)

    def read(self, start: int, stop: int) -> Awaitable[list[Recorded]]:
        return self._link.call(lambda feed: feed.read(start, stop))

    def deliver(self) -> None:
        self._link.deliver()

    async def close_backstage(self) -> None:
        await self._link.close()
