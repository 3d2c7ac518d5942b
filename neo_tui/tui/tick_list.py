"""A picker over the items of a question, in which the person ticks and unticks them."""

from neo_tui.chat.choices import matching
from neo_tui.session.questions import Ticks
from neo_tui.store.words import fold
from neo_tui.tui.picker import Choice, Picker, Source
from neo_tui.tui.render.palette import Palette


class TickList(Picker[int]):
    """Enter or a click toggles one item, and Tab toggles all that match the filter."""

    def __init__(self, ticks: Ticks, palette: Palette) -> None:
        folded = [(fold(item), Choice(index, item)) for index, item in enumerate(ticks.items)]

        async def find(typed: str, _: bool) -> list[Choice[int]]:
            return matching(folded, typed)

        super().__init__(Source("Type to filter", find), palette)
        self._ticks = ticks

    async def action_switch_scope(self) -> None:
        await self._refresh_choices()
        self._toggle({choice.value for choice in self._choices})

    def _accept(self, value: int) -> None:
        self._toggle({value})

    def _toggle(self, indexes: set[int]) -> None:
        self._ticks.toggle(indexes)
        self._heading.redraw()
        self._list.redraw()

    def _label(self, choice: Choice[int]) -> str:
        return self._ticks.label(choice.value)

    @property
    def _key_hints(self) -> str:
        return f"{self._ticks.summary} · enter one · tab all shown · esc done"
