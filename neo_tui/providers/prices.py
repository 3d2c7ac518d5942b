"""What a request costs and how much a model holds, from the price list that ships with neo."""

from functools import cache
from typing import TYPE_CHECKING

from neo_tui.agent.messages import Usage

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo


@cache
def listing(model_id: str) -> "ModelInfo | None":
    """The first call imports the list, which is slow: make it from a thread."""
    import genai_prices

    try:
        return genai_prices.calc_price(
            genai_prices.Usage(), model_id, provider_id="anthropic"
        ).model
    except LookupError:
        return None


def window_of(model_id: str) -> int | None:
    return model.context_window if (model := listing(model_id)) else None


def cost_of(model_id: str, usage: Usage) -> float | None:
    """In US dollars, or None for a model with no known price."""
    if listing(model_id) is None:
        return None
    import genai_prices

    tokens = genai_prices.Usage(
        input_tokens=usage.prompt,
        cache_read_tokens=usage.cache_read,
        cache_write_tokens=usage.cache_write,
        output_tokens=usage.output,
    )
    return float(genai_prices.calc_price(tokens, model_id, provider_id="anthropic").total_price)
