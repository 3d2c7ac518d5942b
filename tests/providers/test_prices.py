import genai_prices
import pytest
from hypothesis import given
from hypothesis import strategies as st

from neo_tui.agent.messages import Usage
from neo_tui.config.paths import cache_dir
from neo_tui.config.providers import MODEL_ALIASES
from neo_tui.providers.models import find_pricing

counts = st.integers(0, 400_000) | st.sampled_from([0, 100_000])


@given(
    st.sampled_from([*MODEL_ALIASES.values(), "claude-sonnet-4-5"]),
    st.builds(Usage, counts, counts, counts, counts),
)
def test_the_extract_prices_a_request_as_the_list_itself_does(model_id, usage):
    tokens = genai_prices.Usage(
        input_tokens=usage.prompt,
        output_tokens=usage.output,
        cache_read_tokens=usage.cache_read,
        cache_write_tokens=usage.cache_write,
    )
    price = genai_prices.calc_price(tokens, model_id, provider_id="anthropic").total_price
    assert find_pricing(model_id).cost(usage) == pytest.approx(float(price))


@pytest.mark.parametrize(
    "saved", ["{", '{"day": "2020-01-01", "listings": {"anthropic/claude-opus-5-6": {}}}']
)
def test_a_damaged_or_old_extract_is_made_again(saved):
    cache_dir().mkdir(parents=True)
    (cache_dir() / "prices.json").write_text(saved)
    assert find_pricing.__wrapped__("claude-opus-5-6").window == 1_000_000
