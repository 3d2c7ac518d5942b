"""The floor under the screen's rows: Textual with one text area, and F2 for the plainest picker."""

import gc

gc.disable()

from textual import widgets  # noqa: E402
from textual.app import App, ComposeResult  # noqa: E402
from textual.screen import ModalScreen  # noqa: E402


class Picker(ModalScreen[None]):
    CSS = "Picker { background: $background; }"
    BINDINGS = [("escape", "dismiss")]

    def compose(self) -> ComposeResult:
        yield from (widgets.Input(), widgets.Static("a choice\n" * 30))


class Bare(App[None]):
    BINDINGS = [("f2", "pick")]

    def compose(self) -> ComposeResult:
        yield widgets.TextArea(placeholder="No help")

    def on_mount(self) -> None:
        self.query_one(widgets.TextArea).cursor_blink = False

    def action_pick(self) -> None:
        self.push_screen(Picker())


Bare().run()
