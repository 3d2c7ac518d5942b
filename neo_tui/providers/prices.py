"""What a model costs and how much it holds, from the price list that is installed with neo."""

import datetime
from contextlib import suppress
from decimal import Decimal
from functools import cache

import msgspec

from neo_tui.agent.messages import Usage
from neo_tui.config.errors import NeoError
from neo_tui.config.paths import cache_dir, write_private


class Rates(msgspec.Struct, frozen=True):
    """US dollars per million tokens or searches, for a prompt of more than `above` tokens."""

    above: int
    input: float
    output: float
    cache_read: float
    cache_write: float
    searches: float


class Listing(msgspec.Struct, frozen=True):
    window: int | None = None
    tiers: tuple[Rates, ...] = ()  # none: the price is not known

    def cost(self, usage: Usage) -> float | None:
        if not self.tiers:
            return None
        rates = [tier for tier in self.tiers if usage.prompt > tier.above or not tier.above][-1]
        counts = msgspec.structs.asdict(usage)
        return float(sum(count * getattr(rates, kind) for kind, count in counts.items())) / 1e6


FREE = Listing(tiers=(Rates(0, 0, 0, 0, 0, 0),))
_TOKENS = ("input", "output", "cache_read", "cache_write")


class _Extract(msgspec.Struct):
    day: datetime.date
    listings: dict[str, Listing]


@cache
def listing(model_id: str, price_list: str = "anthropic") -> Listing:
    """Importing the list is slow and a request waits for it, so today's extract is kept on disk."""
    path, extract = cache_dir() / "prices.json", _Extract(datetime.date.today(), {})
    with suppress(OSError, msgspec.DecodeError):
        if (saved := msgspec.json.decode(path.read_bytes(), type=_Extract)).day == extract.day:
            extract = saved
    if (key := f"{price_list}/{model_id}") not in extract.listings:
        extract.listings[key] = _look_up(model_id, price_list)
        with suppress(NeoError):
            write_private(path, msgspec.json.encode(extract))
    return extract.listings[key]


def _look_up(model_id: str, price_list: str) -> Listing:
    import genai_prices
    from genai_prices.types import TieredPrices

    try:
        found = genai_prices.calc_price(genai_prices.Usage(), model_id, provider_id=price_list)
    except LookupError:
        return Listing()
    prices = [getattr(found.model_price, f"{kind}_mtok") for kind in _TOKENS]
    starts = {t.start for price in prices if isinstance(price, TieredPrices) for t in price.tiers}

    def rate(price: Decimal | TieredPrices | None, above: int) -> float:
        if isinstance(price, TieredPrices):
            return float([price.base, *(t.price for t in price.tiers if t.start <= above)][-1])
        return rate(prices[0] or Decimal(0), above) if price is None else float(price)

    search = 1_000 * rate(found.model_price.web_searches_kcount or Decimal(0), 0)
    tiers = (
        Rates(above, *[*(rate(price, above) for price in prices), search])
        for above in sorted({0, *starts})
    )
    return Listing(found.model.context_window, tuple(tiers))
