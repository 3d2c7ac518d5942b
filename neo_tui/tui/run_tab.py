"""A background run's transcript on screen. What is typed here nudges it."""

from functools import partial

from neo_tui.chat.launch import Launch
from neo_tui.chat.run_feed import RunFeed
from neo_tui.tui.backstage import Backstage
from neo_tui.tui.feed_tab import FeedTab
from neo_tui.tui.render.palette import Palette


class RunTab(FeedTab[RunFeed]):
    def __init__(self, launch: Launch, palette: Palette, backstage: Backstage, run_id: str) -> None:
        super().__init__(launch, palette, backstage, partial(RunFeed, launch, run_id))
        self.run_id = run_id
        self.composer.placeholder = "Nudge this run"
        self.status_line.interruptible = False
