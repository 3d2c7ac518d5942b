import asyncio

import pytest

from harness.driver import until
from harness.runs import stalled
from harness.script import Say, call
from harness.supervisor import LocalSupervisor, SupervisorModel
from harness.terminal import Terminal
from neo_tui.chat.events import ANSWER_DELAY_SECONDS
from neo_tui.config.paths import Project
from neo_tui.supervisor.inbox import notify


@pytest.fixture
async def supervisor(repo):
    supervisor = LocalSupervisor(Project.at(repo.path))
    supervisor.open()
    yield supervisor
    await supervisor.close()


async def test_the_palette_opens_it_and_it_talks_asks_and_is_interrupted(shell, supervisor, model):
    supervisor_model = SupervisorModel(model)
    ask = Say(call("ask", question="Which [/dim] colour?", options=["Red", "Blue"]))
    supervisor_model.script(ask, "Asked.", "Blue it is.", stalled(Say("Never said")))
    notify(supervisor.db, supervisor.context.origin, "An old notice")
    async with shell() as screen:
        await screen.press("f2")
        await screen.burst("the supervisor")
        await screen.sees("Open the supervisor")
        await screen.press("enter")
        await screen.sees("Watching shop")
        await screen.sees("1 needs you")

        await screen.send("Paint it")
        await screen.sees("2 Blue")
        await asyncio.sleep(ANSWER_DELAY_SECONDS)
        await screen.press("2", "enter")
        await screen.sees("Blue it is.")
        assert "The user answered: Blue" in supervisor_model.sent

        supervisor.context.note("schedule.failed", "It \x1b[2J broke")
        await screen.sees("broke")
        await screen.send("/compact")
        await screen.sees("belongs in a chat's tab")
        await screen.send("Think hard")
        await until(model.stalled.is_set)
        await screen.sees("Thinking")
        await screen.press("escape")
        await screen.sees("Interrupted")
        assert "An old notice" not in screen.text
        await screen.send("/inbox")
        await screen.sees("An old notice")
    assert supervisor.context.record().is_running


@pytest.mark.slow
def test_neo_supervise_opens_the_view_and_a_message_starts_it_again(repo, model, neo):
    model.script("Hello yourself.")
    try:
        with Terminal("supervise", cwd=repo.path, size=(80, 24)) as terminal:
            terminal.wait_for("Watching shop")
            neo("supervise", "--kill")
            terminal.wait_for("Stopped ·")
            terminal.send("Hello\r")
            terminal.wait_for("Hello yourself.")
            terminal.send("\x04")
            assert terminal.wait_for_exit() == 0
    finally:
        assert "has stopped" in neo("supervise", "--kill").stdout
