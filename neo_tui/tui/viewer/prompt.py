"""Where a comment, a search or a line number is typed."""

from collections.abc import Callable

from msgspec import Struct
from textual import events
from textual.widget import Widget
from textual.widgets import TextArea


class Request(Struct, frozen=True):
    label: str
    verb: str  # what Enter does
    done: Callable[[str], None]
    cancelled: Callable[[], None] | None = None  # None: what was typed is too good to lose
    edited: Callable[[str], None] | None = None


class Prompt(TextArea):
    DEFAULT_CSS = """
    Prompt, Prompt:focus {
        display: none; height: auto; max-height: 5; padding: 0 1;
        border: none; border-left: outer $primary; background: $surface; scrollbar-size: 0 0;
    }
    Prompt .text-area--placeholder { color: $text-muted; }
    """

    def __init__(self, owner: Widget) -> None:
        """The focus goes back to `owner`."""
        super().__init__(highlight_cursor_line=False)
        self.cursor_blink = self.match_cursor_bracket = False
        self.request: Request | None = None
        self._owner = owner

    def ask(self, request: Request, text: str = "") -> None:
        self.request, self.placeholder, self.text, self.display = request, request.label, text, True
        self.move_cursor(self.document.end)
        self.screen.set_focus(self)  # At once: `focus` would let the next key act as a command.

    def finish(self, accepted: bool) -> None:
        if (request := self.request) is None:
            return
        self.request = None
        if self.screen.focused is self:
            self.screen.set_focus(self._owner)
        self.display = False
        if accepted or request.cancelled is None:
            request.done(self.text)
        else:
            request.cancelled()

    async def _on_key(self, event: events.Key) -> None:
        if event.key in ("enter", "escape"):
            self.finish(accepted=event.key == "enter")
        elif event.key in ("ctrl+j", "shift+enter"):
            self.insert("\n")
        else:
            return
        event.stop()
        event.prevent_default()

    def on_text_area_changed(self, event: TextArea.Changed) -> None:
        event.stop()
        if self.request and self.request.edited:
            self.request.edited(self.text)

    def on_blur(self) -> None:
        if self.app.app_focus and self.screen.focused is not self:
            self.finish(accepted=False)
