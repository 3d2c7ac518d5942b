"""A tool, a slash command or a provider is one file and one line."""

import subprocess
import sys

import pytest

from harness.providers import Providers
from harness.script import Say, call
from neo_tui.chat.events import NEEDS_INTERACTIVE_SHELL
from neo_tui.chat.terminal_input import COMMANDS, SlashCommand, is_command_or_key
from neo_tui.config.errors import NeoError
from neo_tui.plain.repl import FRONT_END_COMMANDS
from neo_tui.session.tools import tool_factories
from neo_tui.tools.tool import Arguments, Output, Tool


class DiceArguments(Arguments, frozen=True):
    sides: int


class Dice(Tool[DiceArguments]):
    """Roll a die."""

    name = "dice"
    arguments = DiceArguments

    async def run(self, args, permit):
        return Output(f"A {args.sides}")


async def test_a_new_tool_serves_chats_and_agents(repo, model, open_chat, monkeypatch):
    monkeypatch.setitem(tool_factories(), Dice.name, lambda _: Dice())
    repo.write({".neo/agents/gambler.yml": "description: Rolls\nprompt: Roll\ntools: [dice]"})
    roll = call("dice", sides=6)
    model.script(Say(roll, call("agent", name="gambler", prompt="Go")), Say(roll), "Six", "Done")
    await open_chat().say("roll")
    assert model.sent == ["A 6", "Six"]
    assert model.requests[2]["messages"][-1]["content"][0]["content"] == "A 6"


def test_a_new_command_is_never_taken_for_an_answer(monkeypatch):
    monkeypatch.setitem(COMMANDS, "bill", SlashCommand("Show the bill"))
    assert is_command_or_key("/bill")


@pytest.mark.parametrize("name", sorted({*COMMANDS} - {*FRONT_END_COMMANDS, "quit", "exit"}))
async def test_the_chat_handles_every_command_that_a_front_end_passes_on(open_chat, name):
    driver, outcome = open_chat(), ""
    try:
        await driver.say(f"/{name}")
    except NeoError as error:
        outcome = str(error)
    assert outcome != NEEDS_INTERACTIVE_SHELL


def test_a_new_provider_is_reached_with_its_own_key(repo, model, user_settings, monkeypatch):
    program = """
from neo_tui.config.providers import PROVIDERS, ProviderInfo
PROVIDERS["acme"] = ProviderInfo("openai", "{}/openai/v1", "ACME_BASE_URL")
from neo_tui.cli.main import main
main()
"""
    user_settings("provider: acme\nmodel: big")
    monkeypatch.setenv("ACME_API_KEY", "openai-secret")
    with Providers() as server:
        server.script(Say(call("bash", command="echo key:$ACME_API_KEY")), "Hello from Acme")
        command = [sys.executable, "-c", program.format(server.url), "--yolo", "-p", "hi"]
        ran = subprocess.run(command, cwd=repo.path, input="", capture_output=True, text=True)
    assert (ran.stdout, server.problems) == ("Hello from Acme\n", [])
    assert server.received[1].body["messages"][-1]["content"] == "key:"
