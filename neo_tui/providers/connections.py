"""The way to the models, shared by a chat and its subagents."""

import asyncio
from contextlib import suppress

from neo_tui.agent.protocols import Provider, ProviderError
from neo_tui.config.settings import Settings
from neo_tui.providers import prices
from neo_tui.providers.anthropic import Anthropic, Connection
from neo_tui.providers.models import Model


class Connections:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self.anthropic = Connection(settings.base_url)

    @property
    def needs_key(self) -> bool:
        return self.anthropic.needs_key

    def provider(self, model: Model) -> Provider:
        return Anthropic(self.anthropic, model, self._settings.effort)

    def window(self, name: str) -> int | None:
        return self._settings.context_window or prices.listing(Model.named(name).id).window

    async def warm_up(self, name: str) -> None:
        with suppress(ProviderError):  # The first request reports it.
            await self.anthropic.client()
        await asyncio.to_thread(prices.listing, Model.named(name).id)

    async def close(self) -> None:
        await self.anthropic.close()
