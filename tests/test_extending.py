"""A tool, a slash command or a provider is one file and one line."""

import subprocess
import sys
from importlib import import_module

from harness.providers import Providers
from harness.script import Say, call
from neo_tui.chat.commands import COMMANDS, SlashCommand
from neo_tui.chat.router import is_command_or_key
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


async def test_a_new_command_runs_and_is_never_taken_for_an_answer(open_chat, monkeypatch):
    monkeypatch.setitem(
        COMMANDS, "bill", SlashCommand("Show the bill", "command_handlers:cost_command")
    )
    driver = open_chat()
    await driver.say("/bill")
    assert is_command_or_key("/bill") and "This session" in str(driver.events)


def test_every_command_names_a_function():
    for command in filter(lambda command: command.function, COMMANDS.values()):
        module, name = command.function.split(":")
        assert callable(getattr(import_module(f"neo_tui.chat.{module}"), name))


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
