"""A supervisor's conversation on screen. What is typed here goes to it."""

from collections.abc import Sequence
from functools import partial

from textual.app import ComposeResult

from neo_tui.chat.events import ChatEvent, Completion, Status
from neo_tui.chat.launch import Launch
from neo_tui.supervisor.names import DEFAULT
from neo_tui.supervisor.records import list_supervisors
from neo_tui.tui.backstage import Backstage
from neo_tui.tui.blocks.item import Item
from neo_tui.tui.blocks.outcomes import Remark
from neo_tui.tui.feed_tab import FeedTab
from neo_tui.tui.picker import Choice, pick
from neo_tui.tui.render.line import BLANK, Line, clip, wrap
from neo_tui.tui.render.palette import Palette, style
from neo_tui.tui.supervision.feed import COMMANDS, Aside, Standing, SupervisorFeed
from neo_tui.tui.supervision.roster import Roster
from neo_tui.tui.workbench import Workbench


class SupervisorTab(FeedTab[SupervisorFeed]):
    def __init__(self, launch: Launch, palette: Palette, backstage: Backstage, name: str) -> None:
        super().__init__(launch, palette, backstage, partial(SupervisorFeed, launch, name))
        self.supervisor, self.roster = name, Roster(palette)
        self.composer.placeholder = "Give it a goal"
        self.transcript.add(_Welcome())

    def compose(self) -> ComposeResult:
        *above, composer, footer = super().compose()
        yield from (*above, self.roster, composer, footer)

    async def complete(self, token: str) -> list[Completion]:
        found = (Completion(f"/{name}", description) for name, description in COMMANDS.items())
        return [each for each in found if each.text.startswith(token.lower())]

    def interrupt(self) -> None:
        super().interrupt()
        self.attempt(self._link.call(lambda feed: feed.interrupt()))

    def take(self, event: ChatEvent) -> None:
        if not isinstance(event, Aside):
            return super().take(event)
        remark, before = Remark(event.text, event.warning), self.transcript.blocks[-1:]
        self.transcript.add(remark)
        remark.joins_previous = any(isinstance(each, Remark) for each in before)
        self.transcript.changed(remark)

    def show(self, status: Status) -> None:
        super().show(status)
        if isinstance(status, Standing):
            self.roster.overview = status.overview
            self.roster.fit()


class _Welcome(Item):
    def rows(self, width: int, palette: Palette) -> Sequence[Line]:
        muted, faint = style(palette.muted), style(palette.faint)
        title = [("Supervisor", style(palette.accent, bold=True))]
        title += [("  Give it a goal, and walk away.", muted)]
        about = (
            "It starts agents and pipelines, follows their results, and asks when a choice is"
            " yours. It goes on after you leave. Waiting costs nothing."
        )
        commands = [
            clip([(f"/{name:<11}", style(palette.text)), (description, faint)], width)
            for name, description in COMMANDS.items()
        ]
        return [
            clip(title, width),
            BLANK,
            *wrap([(about, muted)], min(width, 76)),
            BLANK,
            *commands,
        ]


async def open_supervisor(bench: Workbench, name: str | None) -> None:
    """With no name: the only one there is, or the one that the person picks."""
    if not (name := name or await _chosen(bench)):
        return
    for tab in bench.tabs:
        if isinstance(tab, SupervisorTab) and tab.supervisor == name:
            return bench.choose(tab)
    await bench.add(tab := SupervisorTab(bench.chat.launch, bench.palette, bench.backstage, name))
    await tab.opened
    tab.deliver()


async def _chosen(bench: Workbench) -> str | None:
    choices = await bench.chat.call(
        lambda chat: [
            Choice(each.name, each.name, "running" if each.is_running else "stopped")
            for each in list_supervisors(chat.wiring.db)
        ]
    )
    if len(choices) > 1:
        return await pick(bench, "Supervisors", choices)
    return choices[0].value if choices else DEFAULT
