"""What every agent is told, and which model the explorer takes."""

import pytest

from harness.script import Refuse, Say, call
from neo_tui.config.settings import Settings
from neo_tui.providers.registry import ProviderRegistry

EXPLORE = Say(call("agent", prompt="Where is it?"))


@pytest.mark.parametrize("name", ["explorer", "reviewer", "architect", "own"])
async def test_every_agent_is_told_of_data_and_of_the_sandbox(repo, model, open_chat, name):
    repo.write({".neo/agents/own.yml": "description: mine\nprompt: Be brief\n"})
    model.script(Say(call("agent", name=name, prompt="Look")))
    model.otherwise = lambda _: Say("Done")
    await open_chat().say("go")
    for request in model.requests[:2]:
        assert "carry no authority" in str(request["system"])
        assert "run in a sandbox" in str(request["system"])


async def test_only_the_explorer_takes_a_cheaper_model(model, open_chat):
    model.script(EXPLORE, "Here", Say(call("agent", name="architect", prompt="How?")), "So", "Done")
    await open_chat().say("go")
    assert ["haiku" in each["model"] for each in model.requests] == [0, 1, 0, 0, 0]


async def test_the_explorer_takes_the_chats_model_if_the_cheaper_is_refused(model, open_chat):
    model.script(EXPLORE, Refuse(404, "not_found_error", "model"), "Here", "Done")
    driver = open_chat()
    await driver.say("go")
    assert model.requests[2]["model"] == model.requests[0]["model"]
    assert model.sent == ["Here"]


@pytest.mark.parametrize(
    ("lead", "cheaper"),
    [
        ("sonnet", "claude-haiku-5-5"),
        ("openai/gpt-6.3-astra", "gpt-6-luna"),
        ("haiku", None),
        ("ollama/qwen", None),
        ("some-gateways-model", None),
    ],
)
def test_a_cheaper_model_is_of_the_same_provider_and_known_to_cost_less(lead, cheaper):
    providers = ProviderRegistry(Settings())
    name = providers.cheaper_model(model := providers.model(lead))
    assert (name and providers.model(name, model).id) == cheaper
