"""Wrap a provider, so that every request is priced."""

from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from dataclasses import dataclass

from msgspec.structs import replace

from neo_tui.agent.events import Delta
from neo_tui.agent.messages import Reply
from neo_tui.agent.protocols import Provider, Request
from neo_tui.providers.prices import cost_of


@dataclass(frozen=True)
class Metered:
    provider: Provider
    admit: Callable[[], None]  # raises to hold a request back
    charge: Callable[[float | None], None]

    async def stream(self, request: Request) -> AsyncGenerator[Delta | Reply, None]:
        self.admit()
        async with aclosing(self.provider.stream(request)) as events:
            async for event in events:
                if isinstance(event, Reply):
                    event = replace(event, cost_usd=cost_of(event.model, event.usage))
                    self.charge(event.cost_usd)
                yield event
