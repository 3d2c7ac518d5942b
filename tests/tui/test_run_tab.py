import asyncio

from harness.driver import until
from neo_tui.chat.events import ANSWER_DELAY_SECONDS
from neo_tui.runs.store import list_runs
from neo_tui.store.database import connect
from neo_tui.tui.tabs.feed_tab import RunTab


async def test_a_pipelines_tab_shows_its_checklist_and_asks_even_if_news_beats_the_mount(
    shell, model, home
):
    (folder := home / "neo/pipelines").mkdir(parents=True)
    (folder / "errand.yml").write_text(
        "steps: {agree: {question: 'Where to?'}, thank: {question: 'Why?'}}"
    )
    async with shell(size=(100, 40)) as screen:
        await screen.send("/errand the cart")
        await until(lambda: list_runs(connect(), statuses=["waiting"]))
        workbench, id = screen.workbench, list_runs(connect())[0].id
        tab = RunTab(workbench.chat.startup, workbench.palette, workbench.worker_loop, id)
        await tab.bridge.opened
        tab.bridge.deliver()
        await workbench.add(tab)
        await screen.sees("Where to?")
        await screen.sees("○ Thank")
        await asyncio.sleep(ANSWER_DELAY_SECONDS)
        await screen.press(*"Till", "enter")
        await screen.sees("Why?")
        await asyncio.sleep(ANSWER_DELAY_SECONDS)
        await screen.press(*"Pay", "enter")
        await screen.sees("done: Thank")
