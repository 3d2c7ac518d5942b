"""Wrap a provider, so that every request is paid for: reserved before, and settled after."""

import time
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from typing import TYPE_CHECKING

from msgspec import Struct
from msgspec.structs import replace

from neo_tui.agent.events import (
    ArgumentsDelta,
    CallForming,
    Counted,
    Delta,
    TextDelta,
    ThinkingDelta,
)
from neo_tui.agent.messages import Reply, Usage
from neo_tui.agent.protocols import Request
from neo_tui.providers.models import Model
from neo_tui.session.context import tokens_in
from neo_tui.session.events import Waiting

if TYPE_CHECKING:
    from neo_tui.session.session import Session

# A server may hold back a call's arguments until they are whole. This is a fast model's pace.
UNSEEN_TOKENS_PER_SECOND = 100


def model_of(session: "Session") -> Model:
    """An agent's model is read in the light of the one that its chat or its run was given."""
    connections, lead = session.wiring.connection, None
    if session.top is not session:
        lead = model_of(session.top)
    elif session.role:
        lead = connections.model(session.wiring.config.settings.model)
    return connections.model(session.log.model, lead)


class Metered(Struct, frozen=True):
    session: "Session"
    admit: Callable[[], None] = lambda: None  # raises to hold a request back

    async def stream(self, request: Request) -> AsyncGenerator[Delta | Reply, None]:
        self.admit()
        session, model = self.session, model_of(self.session)
        budget, provider = session.wiring.budget, session.wiring.connection.provider(model)
        reservation = await budget.reserve(
            session.origin,
            model,
            session.context.most_tokens,
            lambda: session.emit(Waiting("Waiting for other requests: the budget is nearly spent")),
        )
        output, reply = _StreamedOutput(), None
        try:
            allowed = replace(request, max_output=reservation.max_output)
            async with aclosing(provider.stream(allowed)) as events:
                async for event in events:
                    if isinstance(event, Reply):
                        reply = event
                        continue
                    output.add(event)
                    if not isinstance(event, Counted | ArgumentsDelta):
                        yield event
        finally:
            if reply is None:
                usage = output.usage(session.context.tokens, reservation.max_output)
            elif not (usage := reply.usage).prompt:  # Some servers count nothing.
                usage = Usage(session.context.tokens, tokens_in(str(reply.content)))
            billed = reply.cost_usd if reply else None  # Some providers say what they charged.
            cost = model.listing.cost(usage) if billed is None else billed
            if usage != Usage():
                session.charge(cost)
            if alert := budget.settle(reservation, usage, cost):
                session.alert(alert)
        if reply:
            yield replace(reply, cost_usd=cost)


class _StreamedOutput:
    """Estimates the usage of a stream that breaks, which is billed but never says for how much."""

    def __init__(self) -> None:
        self._counted = Usage()
        self._written: list[str] = []
        self._in_call_since: float | None = None  # the last sign of a call that is being written

    def add(self, delta: Delta) -> None:
        match delta:
            case Counted():
                self._counted = delta.usage
            case TextDelta(text) | ThinkingDelta(text):
                self._written.append(text)
                self._in_call_since = None
            case CallForming(text) | ArgumentsDelta(text):
                self._written.append(text)
                self._in_call_since = time.monotonic()

    def usage(self, prompt_tokens: int, max_output: int) -> Usage:
        if not self._written:
            return self._counted
        output = tokens_in("".join(self._written))
        if self._in_call_since is not None:
            output += int(time.monotonic() - self._in_call_since) * UNSEEN_TOKENS_PER_SECOND
        prompt = self._counted if self._counted.prompt else Usage(prompt_tokens)
        return replace(prompt, output=min(output, max_output))
