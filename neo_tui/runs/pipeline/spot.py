"""Where a step stands in a pipeline that is under way, and what those above it have narrowed."""

from msgspec import Struct
from msgspec.structs import replace

from neo_tui.runs.pipeline.definition import Step


class Spot(Struct, frozen=True):
    key: str = ""  # as in `build/2/develop`
    order: tuple[int, ...] = ()  # on the checklist
    title: str = ""
    lead: tuple[str, ...] = ()  # the titles of the items that it is for
    round: int = 1
    read_only: bool = False
    budget: float | None = None

    def within(self, name: str | int, position: int) -> "Spot":
        key = f"{self.key}/{name}".removeprefix("/")
        return replace(self, key=key, order=(*self.order, position))

    def titled(self, title: str) -> "Spot":
        words = " · ".join(dict.fromkeys(filter(None, [*self.lead, title])))
        return replace(self, title=f"{words} (round {self.round})" if self.round > 1 else words)

    def narrowed(self, step: Step) -> "Spot":
        budgets = [usd for usd in (self.budget, step.budget) if usd is not None]
        read_only = self.read_only or bool(step.read_only)
        return replace(self, read_only=read_only, budget=min(budgets, default=None))
