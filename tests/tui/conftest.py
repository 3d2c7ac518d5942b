from contextlib import asynccontextmanager

import pytest

from harness.driver import until
from neo_tui.chat.launch import Launch
from neo_tui.config.paths import Place
from neo_tui.tui.app import NeoApp


class Shell:
    """The whole app under Textual's pilot."""

    def __init__(self, app, pilot):
        self.app, self.bench, self.press = app, app.bench, pilot.press
        self.pilot = pilot

    @property
    def view(self):
        return self.bench.tab

    @property
    def text(self):
        return "\n".join(strip.text for strip in self.app.screen._compositor.render_strips())

    async def sees(self, text):
        try:
            await until(lambda: text in self.text, seconds=20)
        except TimeoutError:
            pytest.fail(f"{text!r} is not on this screen:\n{self.text}")

    async def send(self, text):
        self.view.composer.draft = text
        await self.press("enter")


@pytest.fixture
def shell(repo, model):
    @asynccontextmanager
    async def open(session=None, size=(80, 24)):
        app = NeoApp(Launch.at(Place.at(repo.path)), session)
        async with app.run_test(size=size, notifications=True) as pilot:
            await until(lambda: app.bench.tab.status.model)
            yield Shell(app, pilot)

    return open
