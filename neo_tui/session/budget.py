"""Let a request through only if its worst case fits every cap that it is under."""

import asyncio
import math
import sqlite3
from collections.abc import Callable
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import asdict, replace

from neo_tui.agent.messages import Usage
from neo_tui.agent.protocols import ProviderError
from neo_tui.config.wording import dollars
from neo_tui.journal import spending
from neo_tui.journal.entries import Origin
from neo_tui.journal.ledger import Ledger, Standing
from neo_tui.providers.models import Model
from neo_tui.session.questions import Asker, limit_question
from neo_tui.store.database import transaction

LEAST_OUTPUT = 1_024  # tokens: with less, no reply is worth asking for
POLL_SECONDS = 0.1
SEARCH_TOKENS = 10_000  # allowed for the results of one web search


class OverBudget(ProviderError):
    """With the cap to offer instead: today's `usd` or `unpriced`, or this budget's `own`.

    If `supervisor` names one, `own` is that supervisor's cap for today.
    """

    def __init__(
        self, reason: str, usd: float = 0, unpriced: int = 0, own: float = 0, supervisor: str = ""
    ) -> None:
        super().__init__(reason)
        self.usd, self.unpriced, self.own, self.supervisor = usd, unpriced, own, supervisor


class Reservation(Struct, frozen=True, eq=False):
    id: int | None  # None: the disk is full, so it is held in memory alone
    origin: Origin
    model: str
    usd: float
    max_output: int


class _Room(NamedTuple):
    left: float  # under one cap
    reserved: float  # of that, by requests under way


class Budget:
    def __init__(self, ledger: Ledger, asker: Asker | None) -> None:
        self.cap_usd = math.inf  # for this chat and its subagents
        self.spent_usd = 0.0
        self.needs_prices = True  # Under a cap, a model of unknown price is refused.
        self.on_raise: Callable[[float], None] | None = None  # With it, a person may raise the cap.
        self._ledger, self._asker = ledger, asker
        self._open: set[Reservation] = set()
        self._unrecorded: list[tuple[Reservation, Usage, float | None]] = []
        self._last_seen = Standing(0, 0, spending.Total(), 0, 0)

    async def reserve(
        self, origin: Origin, model: Model, prompt_tokens: int, waiting: Callable[[], None]
    ) -> Reservation:
        """Waits while other requests hold the money that is left, since most of it comes back."""
        while True:
            try:
                if reservation := self._try(origin, model, prompt_tokens):
                    self._open.add(reservation)
                    return reservation
                waiting()
                await asyncio.sleep(POLL_SECONDS)
            except OverBudget as over:
                await self._offer_more(origin, over)

    def settle(self, reservation: Reservation, usage: Usage, cost: float | None) -> str | None:
        """Returns an alert for the person, if one is due. No usage means no bill."""
        self._open.discard(reservation)
        self.spent_usd += cost or 0
        self._unrecorded.append((reservation, usage, cost))
        try:
            with transaction(db := self._ledger.db):
                for each, used, usd in self._unrecorded:
                    if each.id:
                        self._ledger.release(each.id)
                    if used != Usage():
                        spending.charge(db, each.origin, each.model, usd, **asdict(used))
                alert = self._ledger.alert(reservation.origin, self._unrecorded_usd)
        except (sqlite3.OperationalError, OSError):
            return None
        self._unrecorded.clear()
        return alert

    @property
    def _unrecorded_usd(self) -> float:
        return sum(cost or 0 for _, _, cost in self._unrecorded)

    def _try(self, origin: Origin, model: Model, prompt: int) -> Reservation | None:
        allowed = id = None
        try:
            with transaction(self._ledger.db):
                self._last_seen = self._ledger.standing(origin)
                if allowed := self._allowance(self._last_seen, model, prompt):
                    id = self._ledger.reserve(origin, model.id, allowed[0])
        except (sqlite3.OperationalError, OSError):  # The disk is full. The caps still hold.
            allowed, id = self._allowance(self._last_seen, model, prompt), None
        return allowed and Reservation(id, origin, model.id, allowed[0] or 0, allowed[1])

    def _allowance(
        self, now: Standing, model: Model, prompt: int
    ) -> tuple[float | None, int] | None:
        """What to reserve and how long the reply may be; nothing if it must wait."""
        cost, usage = model.listing.cost, _worst_input(prompt, model.searches)
        if (asking := cost(usage)) is None:
            self._check_unpriced(now, model)
            return None, model.max_output
        per_token = (cost(replace(usage, output=1)) or 0) - asking
        if not (asking or per_token):  # No cap holds back a model that costs nothing.
            return 0, model.max_output
        rooms = self._rooms(now, asking + LEAST_OUTPUT * per_token, model)
        left = min(room.left for room in rooms)
        output = int(min(model.max_output, (left - asking) / per_token if per_token else math.inf))
        worst = asking + output * per_token
        if any(room.reserved and worst > room.left - room.reserved for room in rooms):
            return None
        return worst, output

    def _rooms(self, now: Standing, least: float, model: Model) -> list[_Room]:
        """Return what is left under each cap, or raise `OverBudget` if one lacks `least`."""
        passes = (
            f"The next request{', with its web searches,' if model.searches else ''} could pass"
        )
        own = _Room(self.cap_usd - self.spent_usd, sum(each.usd for each in self._open))
        if own.left < least:
            raise OverBudget(
                f"{passes} the budget of {dollars(self.cap_usd)}."
                f" {dollars(self.spent_usd)} is spent.",
                own=math.ceil(max(self.cap_usd, self.spent_usd) * 2 + least),
            )
        today = _Room(now.cap_usd - now.spent.usd - self._unrecorded_usd, now.reserved_usd)
        if today.left < least:
            raise OverBudget(
                f"{passes} today's budget of {dollars(now.cap_usd)} (`budget.daily_usd`)."
                f" {dollars(now.spent.usd)} is spent.",
                usd=math.ceil(max(now.cap_usd, now.spent.usd) * 1.5 + least),
            )
        if (cap := now.supervisor) is None:
            return [own, today]
        spent = cap.spent_usd + self._unrecorded_usd
        shared = _Room(cap.cap_usd - cap.kept_usd - spent, cap.reserved_usd)
        if shared.left < least:
            raise OverBudget(
                f"{passes} its share of the supervisor's cap of {dollars(cap.cap_usd)}"
                f" (`supervisor.daily_usd`). {dollars(spent)} is spent.",
                own=math.ceil(max(cap.cap_usd, spent) * 2 + least),
                supervisor=cap.agent,
            )
        return [own, today, shared]

    def _check_unpriced(self, now: Standing, model: Model) -> None:
        if self.cap_usd != math.inf and self.needs_prices:
            raise OverBudget(f"The price of {model.id} is not known, so no sum can be kept to.")
        if (used := now.spent.unpriced + now.reserved_unpriced) >= now.cap_unpriced:
            reason = (
                f"Today's {now.cap_unpriced:,} requests to models of unknown price are used up"
                " (`budget.daily_unpriced_requests`)."
            )
            raise OverBudget(reason, unpriced=max(used, 50) * 2)

    async def _offer_more(self, origin: Origin, over: OverBudget) -> None:
        if not (self._asker and (over.usd or over.unpriced or (over.own and self.on_raise))):
            raise over
        today = dollars(over.usd) if over.usd else f"{over.unpriced:,} requests"
        more = dollars(over.own) if over.own else today
        if over.supervisor or not over.own:
            more += " for today"
        if await self._asker(limit_question("Spend more?", f"Raise it to {more}", str(over))) != 0:
            raise over
        if over.supervisor:
            self._ledger.raise_supervisor_cap(origin, over.supervisor, over.own)
        elif over.own and self.on_raise:
            self.cap_usd = over.own
            self.on_raise(over.own)
        else:
            self._ledger.raise_caps(origin, over.usd, over.unpriced)


def _worst_input(prompt: int, searches: int) -> Usage:
    """Return the most that a request may be billed for, apart from its reply.

    After each web search the provider reads the results, and all that came before them again.
    """
    reread = sum(prompt + earlier * SEARCH_TOKENS for earlier in range(searches))
    return Usage(
        cache_write=prompt + searches * SEARCH_TOKENS, cache_read=reread, searches=searches
    )
