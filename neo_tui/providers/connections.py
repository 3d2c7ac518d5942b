"""The way to the models, shared by a chat and its subagents."""

import asyncio
import re
from contextlib import suppress

from msgspec.structs import replace

from neo_tui.agent.protocols import Provider, ProviderError
from neo_tui.config.credentials import key_variable, provider_in
from neo_tui.config.services import ALIASES, CLOUDS, SERVICES
from neo_tui.config.settings import Settings
from neo_tui.providers.anthropic import Anthropic
from neo_tui.providers.connection import Connection
from neo_tui.providers.models import Model
from neo_tui.providers.openai_chat import ChatCompletions
from neo_tui.providers.openai_responses import Responses

MOST_SEARCHES = 5  # in one request
MOST_LISTED = 20  # models of one server
_OPENAIS_OWN = re.compile(r"gpt-\d|o\d")


class Connections:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self.to = {
            name: Connection(settings.base_url if name == settings.provider else None, name)
            for name in SERVICES
        }

    @property
    def needs_key(self) -> bool:
        """For the model that the settings name."""
        return self.missing_key(self._settings.model) is not None

    def missing_key(self, name: str) -> str | None:
        """What to tell the person, if this model cannot be reached without a key."""
        provider, _ = self._split(name)
        if not self.to[provider].needs_key:
            return None
        server = f", or a local server in {SERVICES[provider].url_variable}"
        local = server if provider in ("anthropic", "openai") else ""
        return f"neo needs a model: a key in {key_variable(provider)}{local}."

    def model(self, name: str, lead: Model | None = None) -> Model:
        """An agent's `opus` or `sonnet` stays with the provider of the `lead` that it works for."""
        provider, id = self._split(name)
        if lead and name.lower() in ALIASES:
            provider = lead.provider
            if provider == "anthropic" and not lead.is_claude:
                return lead
        if id.lower() in ALIASES and self._serves_its_own(provider):
            if lead and lead.provider == provider:
                return lead
            configured, configured_id = self._split(self._settings.model)
            id = configured_id if configured == provider else id
        model, connection = Model.named(id, provider), self.to[provider]
        compatible = self._serves_its_own(provider) and not _OPENAIS_OWN.match(model.id)
        searches = self._settings.web_search and SERVICES[provider].searches and not compatible
        return replace(
            model,
            compatible=compatible,
            # A local Ollama passes a model named so on to its paid service.
            free=provider == "ollama" and connection.is_loopback and not id.endswith("cloud"),
            searches=MOST_SEARCHES if searches else 0,
        )

    def provider(self, model: Model) -> Provider:
        parts = self.to[model.provider], model, self._settings.effort
        if SERVICES[model.provider].sdk == "anthropic":
            return Anthropic(*parts)
        if model.provider == "openai" and not model.compatible:
            return Responses(*parts)
        return ChatCompletions(*parts)

    def window(self, model: str | Model) -> int | None:
        model = self.model(model) if isinstance(model, str) else model
        return self._settings.context_window or model.listing.window

    async def available(self) -> list[str]:
        """Names for `/model`, the configured provider's first."""
        providers = dict.fromkeys([self._settings.provider, *SERVICES])
        offers = await asyncio.gather(*map(self._offered_by, providers))
        return [name for offer in offers for name in offer]

    async def local_models(self) -> list[str]:
        return await self._offered_by("ollama")

    def name(self, provider: str, id: str) -> str:
        """The shortest name that means this provider's model."""
        names = (id, f"{provider}/{id}", f"{provider}:{id}")
        return next(name for name in names if self._split(name) == (provider, id))

    async def warm_up(self, name: str) -> None:
        model = self.model(name)
        with suppress(ProviderError):  # The first request reports it.
            await self.to[model.provider].client()
        await asyncio.to_thread(lambda: model.listing)

    async def close(self) -> None:
        for connection in self.to.values():
            await connection.close()

    def _split(self, name: str) -> tuple[str, str]:
        configured, provider = self._settings.provider, provider_in(name)
        if not provider or self._is_configured_id(name):
            return configured, name
        return provider, name[len(provider) + 1 :]

    def _is_configured_id(self, name: str) -> bool:
        """Some ids open with their maker's name, which is also that of a provider."""
        if self._settings.provider == "openrouter":
            return bool(re.fullmatch(r"(anthropic|openai|openrouter)/[^/]+", name))
        is_compatible = self._settings.provider == "openai" and self.to["openai"].is_custom
        return is_compatible and name.startswith("openai/")

    def _serves_its_own(self, provider: str) -> bool:
        return provider == "ollama" or (provider == "openai" and self.to[provider].is_custom)

    async def _offered_by(self, provider: str) -> list[str]:
        if self._serves_its_own(provider):
            ids = (await self.to[provider].served())[:MOST_LISTED]
        elif provider == self._settings.provider:
            ids = list(
                ALIASES if SERVICES[provider].sdk == "anthropic" else SERVICES[provider].tiers
            )
        elif provider in CLOUDS or self.to[provider].needs_key:
            ids = []  # Only a request would show whether a cloud lets the user in.
        else:
            ids = list(SERVICES[provider].tiers)
        return [self.name(provider, id) for id in ids]
