"""Wrap a provider, so that every request is paid for: reserved before, and settled after."""

from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from typing import TYPE_CHECKING

from msgspec import Struct, structs
from msgspec.structs import replace

from neo_tui.agent.events import Counted, Delta, TextDelta, ThinkingDelta
from neo_tui.agent.messages import Reply, Usage
from neo_tui.agent.protocols import Request
from neo_tui.providers.models import Model
from neo_tui.session.context import tokens_in
from neo_tui.session.events import Waiting

if TYPE_CHECKING:
    from neo_tui.session.session import Session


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
        usage, written, reply = Usage(), [], None
        try:
            allowed = replace(request, max_output=reservation.max_output)
            async with aclosing(provider.stream(allowed)) as events:
                async for event in events:
                    match event:
                        case Reply():
                            reply, usage = event, event.usage
                        case Counted():
                            usage = event.usage
                        case TextDelta(text) | ThinkingDelta(text):
                            written.append(text)
                            yield event
                        case _:
                            yield event
        finally:
            if reply is None and written:  # A broken stream is billed too, and never says how much.
                usage = structs.replace(usage, output=tokens_in("".join(written)))
            elif reply and not usage.prompt:  # Some servers count nothing.
                usage = Usage(session.context.tokens, tokens_in(str(reply.content)))
            billed = reply.cost_usd if reply else None  # Some providers say what they charged.
            cost = model.listing.cost(usage) if billed is None else billed
            if usage != Usage():
                session.charge(cost)
            if alert := budget.settle(reservation, usage, cost):
                session.alert(alert)
        if reply:
            yield structs.replace(reply, cost_usd=cost)
