"""The app: it composes the screen, owns the chat, and routes what is typed."""

import asyncio
import os
import signal
import sys

from textual.app import App, ComposeResult
from textual.binding import Binding

from neo_tui.chat.launch import Launch
from neo_tui.chat.router import Native, slash_command
from neo_tui.session.catalog import Summary
from neo_tui.tui import textual_fixes
from neo_tui.tui.backstage import Backstage
from neo_tui.tui.block_view import BlockView
from neo_tui.tui.chat_view import ChatView
from neo_tui.tui.opening import open_first
from neo_tui.tui.theme import PALETTES, palette_for, theme_of


class NeoApp(App[None]):
    """The screens that are not needed for the first paint are imported when they are."""

    ENABLE_COMMAND_PALETTE = False
    ALLOW_SELECT = False
    AUTO_FOCUS = "Composer, Input"
    BINDINGS = [
        Binding("f1", "help"),
        Binding("f2", "palette"),
        Binding("f3", "find"),
        Binding("ctrl+o", "fold"),
        Binding("ctrl+g", "edit"),
        Binding("shift+tab", "read_only", priority=True),
    ]

    view: ChatView
    last_session = ""

    def __init__(self, launch: Launch, session: Summary | None = None, typed: str = "") -> None:
        textual_fixes.apply()
        super().__init__()
        self._launch, self._typed = launch, typed
        self._session_id = session.id if session else None
        self._palette = palette_for(launch.config.settings.theme)
        self._backstage = Backstage()
        for palette in PALETTES.values():
            self.register_theme(theme_of(palette))
        self.theme = self._palette.name

    def compose(self) -> ComposeResult:
        self.view = ChatView(self._launch, self._palette, self._backstage, not self._session_id)
        yield self.view

    def on_mount(self) -> None:
        sys.setswitchinterval(0.001)  # So that work backstage holds a key up for no longer.
        if not self.is_headless:
            signal.signal(signal.SIGHUP, self._hang_up)
            asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, self.exit)
        self.view.attempt(open_first(self.view, self._session_id))
        self.call_after_refresh(self._after_first_paint)

    def _after_first_paint(self) -> None:
        self._backstage.start()
        if self._typed:
            self.view.submit(self._typed)

    async def on_unmount(self) -> None:
        self._backstage.start()
        await self._backstage.run(lambda: self.view.link.close(self.view.composer.draft))
        self.last_session = self.view.link.session_id
        self._backstage.stop()

    def on_chat_view_submitted(self, event: ChatView.Submitted) -> None:
        match slash_command(event.text):
            case Native("quit" | "exit"):
                self.exit()
            case Native("help"):
                self.action_help()
            case Native("resume" | "search" as name, query):
                from neo_tui.tui.lookup import resume, search_sessions

                self.view.attempt(
                    (resume if name == "resume" else search_sessions)(self.view, query)
                )
            case Native("rewind"):
                from neo_tui.tui.session_actions import rewind

                self.view.attempt(rewind(self.view))
            case _:
                self.view.send(event.text)

    def _hang_up(self, number: int, _: object) -> None:
        """The terminal is gone, and with it any orderly way to take the screen down."""
        self._backstage.finish(self.view.link.close(self.view.composer.draft), seconds=5)
        os._exit(128 + number)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return action != "read_only" or len(self.screen_stack) == 1

    def action_help(self) -> None:
        from neo_tui.tui.help import Help

        self.push_screen(Help(self.view.launch, self._palette))

    def action_palette(self) -> None:
        from neo_tui.tui.actions import open_palette

        self.view.attempt(open_palette(self.view))

    def action_find(self) -> None:
        from neo_tui.tui.lookup import find_here

        self.view.attempt(find_here(self.view))

    def action_edit(self) -> None:
        from neo_tui.tui.editor import edit_draft

        self.view.attempt(edit_draft(self.view.composer))

    def action_fold(self) -> None:
        self.view.transcript.toggle_folds()

    def action_read_only(self) -> None:
        self.view.attempt(self.view.link.call(lambda chat: chat.toggle_read_only()))

    def action_switch_theme(self) -> None:
        self._palette = PALETTES["light" if self._palette.dark else "dark"]
        self.theme = self._palette.name
        for view in self.view.query(BlockView):
            view.palette = self._palette
