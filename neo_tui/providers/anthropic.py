"""Claude, and any server that speaks its Messages API, through the Anthropic SDK."""

import asyncio
import os
from collections.abc import AsyncGenerator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import msgspec

from neo_tui.agent.events import Delta
from neo_tui.agent.messages import Reply
from neo_tui.agent.protocols import ProviderError, Request, TransientError
from neo_tui.config.credentials import find_key
from neo_tui.config.settings import Effort
from neo_tui.providers.anthropic_errors import explain
from neo_tui.providers.anthropic_stream import Assembly
from neo_tui.providers.models import Model

if TYPE_CHECKING:
    from anthropic import AsyncAnthropic

SILENCE_SECONDS = 180.0  # The API sends pings while the model thinks.
KEEP_ALIVE_SECONDS = 300.0  # The SDK's five would cost each turn a TLS handshake.
_CACHED = {"type": "ephemeral"}


class Connection:
    """The SDK's client, shared by a chat and its subagents."""

    def __init__(self, base_url: str | None, silence: float = SILENCE_SECONDS) -> None:
        self._base_url = base_url
        self._silence = silence
        self._client: asyncio.Future[AsyncAnthropic] | None = None

    @property
    def needs_key(self) -> bool:
        return not (self._base_url or find_key() or os.environ.get("ANTHROPIC_AUTH_TOKEN"))

    async def client(self) -> "AsyncAnthropic":
        if self._client is None:
            self._client = asyncio.ensure_future(asyncio.to_thread(self._connect))
        return await asyncio.shield(self._client)

    async def close(self) -> None:
        """The next request connects again, with whatever key there is by then."""
        client, self._client = self._client, None
        if client and client.done() and not client.exception():
            await client.result().close()

    def _connect(self) -> "AsyncAnthropic":
        import httpx2
        from anthropic import AsyncAnthropic, DefaultAsyncHttpxClient

        key = find_key()
        if key and not (key.isascii() and key.isprintable()):
            raise ProviderError("The API key holds characters that no key has. Copy it again.")
        token = None if key else os.environ.get("ANTHROPIC_AUTH_TOKEN")
        base_url = self._base_url or "https://api.anthropic.com"
        if not base_url.startswith(("http://", "https://")):
            raise ProviderError(f"The base URL {base_url!r} must start with http:// or https://.")
        return AsyncAnthropic(
            api_key=None if token else key or "none",  # A local server needs no key; the SDK does.
            auth_token=token or None,
            base_url=base_url,
            max_retries=0,  # The SDK would wait unseen and without limit.
            open_telemetry=False,
            timeout=httpx2.Timeout(self._silence, connect=10),
            http_client=DefaultAsyncHttpxClient(
                limits=httpx2.Limits(keepalive_expiry=KEEP_ALIVE_SECONDS)
            ),
        )


@dataclass(frozen=True)
class Anthropic:
    connection: Connection
    model: Model
    effort: Effort | None = None

    async def stream(self, request: Request) -> AsyncGenerator[Delta | Reply, None]:
        client = await self.connection.client()
        from anthropic import APIError, AsyncStream

        assembly = Assembly()
        try:
            # Plain dicts, not the SDK's models: they are cheaper, and keep unknown fields.
            events: Any = await client.post(
                "/v1/messages",
                content=msgspec.json.encode(self._body(request)),
                cast_to=object,
                stream=True,
                stream_cls=AsyncStream[object],
            )
            async with events:
                async for event in events:
                    if delta := assembly.feed(event):
                        yield delta
            if not assembly.complete:
                raise TransientError("The reply was cut off.")
            reply = assembly.reply(self.model.id)
        except APIError as error:
            raise explain(error, self.model.id) from error
        except (KeyError, TypeError, ValueError) as error:
            raise ProviderError(f"The server sent a malformed stream ({error!r}).") from error
        yield reply

    def _body(self, request: Request) -> dict[str, Any]:
        body: dict[str, Any] = {
            "model": self.model.id,
            "max_tokens": request.max_output or self.model.max_output,
            "stream": True,
            # The mark on the system prompt lets new sessions share it; this one covers the rest.
            "cache_control": _CACHED,
            "system": [{"type": "text", "text": request.system, "cache_control": _CACHED}],
            "tools": request.tools,
            "messages": request.messages,
        }
        if self.model.thinks:
            body["thinking"] = {"type": "adaptive", "display": "summarized"}
            if self.effort:
                body["output_config"] = {"effort": self.effort}
        return body
