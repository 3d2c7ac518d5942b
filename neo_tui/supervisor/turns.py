"""Wire a session for a supervisor: read-only, under its cap, and with nobody to wait for."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from pathlib import Path

from msgspec.structs import replace

from neo_tui.role.definitions import Role
from neo_tui.safety.grant import Access, Grant
from neo_tui.safety.trust import load_trusted_config
from neo_tui.session.events import SessionEvent
from neo_tui.session.log import Deleted, Kind, Log
from neo_tui.session.session import Session
from neo_tui.session.wiring import Wiring
from neo_tui.supervisor.names import agent_of
from neo_tui.supervisor.station import Station


@asynccontextmanager
async def opened(
    station: Station,
    prompt: str,
    tools: tuple[str, ...],
    kind: Kind,
    id: str | None = None,
    hear: Callable[[SessionEvent], None] = lambda _: None,
) -> AsyncIterator[Session]:
    """Afresh for each turn, so that a sleeping daemon holds nothing, and sees changed settings."""
    config = load_trusted_config(station.place, {"model": station.model})
    settings, rules = config.settings, config.settings.permissions
    # `dispatch` keeps to such a rule by itself, with a decision. The gate would have nobody to ask.
    rules = replace(rules, ask=tuple(rule for rule in rules.ask if rule != "dispatch"))
    settings = replace(settings, permissions=rules, mcp={}, web_search=False)
    wiring, log = Wiring(replace(config, settings=settings), asker=None), None
    try:
        model = station.model or settings.supervisor.model or settings.model
        with suppress(Deleted):
            log = Log.reopen(wiring.db, station.place, id, kind) if id else None
        log = log or Log(wiring.db, station.place, model, kind)
        log.model, log.title = model, f"Supervisor {station.name}"
        job = Path(__file__).with_name(prompt).read_text("utf-8")
        role = Role(agent_of(station.name), prompt=job, tools=tools)
        session = Session(wiring, log, hear, lambda: Grant(Access.READ), role)
        try:
            await wiring.warm_up(model)
            hold_to_cap(station, session)
            yield session
        finally:
            session.close()
    finally:
        await wiring.close()


def hold_to_cap(station: Station, session: Session) -> None:
    """A model of unknown price is left to the daily count of such requests."""
    allowance, budget = station.allowance(), session.wiring.budget
    budget.cap_usd, budget.spent_usd = allowance.cap_usd, allowance.spent_usd + allowance.held_usd
    budget.needs_prices = False
