"""A cap allows for what web searches add to a request."""

import json

from harness.script import Say

SEARCHED = {
    "input_tokens": 40_000,
    "cache_read_input_tokens": 80_000,
    "server_tool_use": {"web_search_requests": 5},
}


def test_the_results_of_searches_fit_the_budget(model, neo, user_settings):
    user_settings("web_search: true")
    model.script(lambda sent: Say("Found", usage=SEARCHED | {"output_tokens": sent["max_tokens"]}))
    assert 0.5 < json.loads(neo("-p", "Search", "--budget", "1", "--json").stdout)["cost_usd"] <= 1


def test_a_budget_too_small_for_searches_says_so(model, neo, user_settings):
    user_settings("web_search: true")
    assert "with its web searches, could exceed" in neo("-p", "Search", "--budget", "0.2").stderr
    assert model.requests == []


def test_a_budget_that_is_no_number_is_refused(model, neo):
    assert neo("-p", "Hello", "--budget", "nan").returncode == 2
