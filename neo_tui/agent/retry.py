"""Retry a failed model request a limited number of times, reporting each wait."""

import asyncio
import random
from collections.abc import AsyncGenerator
from contextlib import aclosing

from msgspec import Struct

from neo_tui.agent.events import Delta, Retrying
from neo_tui.agent.messages import Reply
from neo_tui.agent.protocols import ModelRequest, Provider, ProviderError, TransientError


class RetryPolicy(Struct, frozen=True):
    attempts: int = 8
    first_delay: float = 0.5
    longest_delay: float = 60

    async def stream(
        self, provider: Provider, request: ModelRequest
    ) -> AsyncGenerator[Delta | Retrying | Reply, None]:
        for attempt in range(1, self.attempts + 1):
            try:
                async with aclosing(provider.stream(request)) as events:
                    async for event in events:
                        yield event
                return
            except TransientError as error:
                delay = self._delay(error, attempt)
                yield Retrying(str(error), attempt + 1, self.attempts, delay)
            await asyncio.sleep(delay)

    def _delay(self, error: TransientError, attempt: int) -> float:
        if attempt == self.attempts:
            raise ProviderError(f"{error} Gave up after {attempt} tries.") from error
        if error.retry_after is None:
            backoff = self.first_delay * 2.0 ** (attempt - 1) * random.uniform(0.75, 1)
            return min(backoff, self.longest_delay)
        if error.retry_after > self.longest_delay:
            minutes = round(error.retry_after / 60)
            wait = f"{minutes} min" if minutes < 120 else f"{round(minutes / 60)} hours"
            raise ProviderError(f"{error} The server asks for a wait of {wait}.") from error
        return error.retry_after
