"""The app: it composes the workbench, binds the keys, and routes what is typed."""

import asyncio
import os
import signal
import sys
from collections.abc import Sequence

from textual import events
from textual.app import ComposeResult

from neo_tui.chat.launch import Launch
from neo_tui.chat.router import slash_command
from neo_tui.session.catalog import Summary
from neo_tui.session.events import Recorded
from neo_tui.tui import textual_fixes
from neo_tui.tui.backstage import Backstage
from neo_tui.tui.keymap import ACTIONS, COMMANDS, keys_of
from neo_tui.tui.signals import Signals
from neo_tui.tui.steady_app import SteadyApp
from neo_tui.tui.tab import Tab
from neo_tui.tui.theme import apply_palette, palette_for
from neo_tui.tui.type_ahead import TypeAhead, Typing
from neo_tui.tui.workbench import Workbench


class NeoApp(SteadyApp, inherit_bindings=False):
    CSS = """
    ToastRack { dock: top; align: right top; margin: 1 0 0 0; }
    Toast { width: auto; max-width: 60%; padding: 0 1; background: $background; }
    Toast.-information { border: round $primary; }
    """
    ENABLE_COMMAND_PALETTE = False
    ALLOW_SELECT = False
    AUTO_FOCUS = "Composer, Input"

    bench: Workbench

    def __init__(
        self,
        launch: Launch,
        session: Summary | None = None,
        typed: str = "",
        tail: Sequence[Recorded] = (),
        first_action: tuple[str, str] | None = None,  # its name and its argument
    ) -> None:
        textual_fixes.apply()
        super().__init__()
        self._launch, self._typed, self._tail = launch, typed, tail
        self._first_action = first_action
        self._session_id = session.id if session else None
        self._backstage = Backstage()
        self.type_ahead = TypeAhead(self, super().on_event)
        self._signals = Signals(self, launch.config.settings.notify)
        self._keys = keys_of(launch.config)
        self._palette = palette_for(launch.config.settings.theme)
        apply_palette(self, self._palette)
        for name in ACTIONS:
            if key := self._keys[name]:
                self._bindings.bind(key, f"do('{name}')", priority=True)

    @property
    def last_session(self) -> str:
        return self.bench.chat.saved_as

    def compose(self) -> ComposeResult:
        self.bench = Workbench(
            self._launch,
            self._session_id,
            self._tail,
            self._palette,
            self._backstage,
            self._signals,
        )
        yield self.bench

    def on_mount(self) -> None:
        sys.setswitchinterval(0.0003)  # So that neither loop holds the other up for longer.
        if not self.is_headless:
            signal.signal(signal.SIGHUP, self._hang_up)
            asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, self.exit)
        if self._launch.config.settings.keys:
            self.set_keymap(
                {name: key or "none" for name, key in self._keys.items() if name not in ACTIONS}
            )
        if not self._launch.config.settings.mouse:
            textual_fixes.toggle_mouse(self)
        self.app_resume_signal.subscribe(self, lambda _: self.screen.refresh(layout=True))
        self.screen_change_signal.subscribe(self, lambda _: self.bench.tab.uncover(), True)
        self.run_worker(self.type_ahead.hand_on())
        self.call_after_refresh(self._after_first_paint)

    async def on_event(self, event: events.Event) -> None:
        pointer = event.screen_offset if isinstance(event, events.MouseEvent) else None
        if pointer and not (self.size.contains_point(pointer) or self.mouse_captured):
            return  # Textual would take the keys away from every pane.
        if isinstance(event, Typing) and not event.is_forwarded:
            self._signals.last_key = event.time
            self.type_ahead.keys.put_nowait(event)
        else:
            await super().on_event(event)

    def on_resize(self) -> None:
        textual_fixes.resize_at_once(self)
        self.call_after_refresh(lambda: self.bench.lay_out())

    async def on_unmount(self) -> None:
        self._signals.restore_title()
        self._backstage.start()
        await self._backstage.run(self.bench.close_backstage)
        self._backstage.stop()

    def on_tab_submitted(self, event: Tab.Submitted) -> None:
        command = slash_command(event.text)
        if command and command.name in COMMANDS:
            self.bench.chat.remember(event.text)
            self.action_do(COMMANDS[command.name], command.arguments)
        else:
            self.bench.make_way()
            event.tab.send(event.text)

    def on_tab_quit(self) -> None:
        self.action_do("quit")

    def on_tab_calling(self) -> None:
        self.type_ahead.release()  # An action may be waiting for the answer to a question.

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return action != "do" or len(self.screen_stack) == 1

    def action_do(self, name: str, argument: str = "") -> None:
        from neo_tui.tui import actions  # None of it is needed for the first paint.

        self.type_ahead.hold_for(
            self.bench.tab.attempt(actions.perform(name, self.bench, argument))
        )

    def _after_first_paint(self) -> None:
        self._backstage.start()
        self.bench.on_tab_changed()
        if self._typed:
            self.bench.tab.submit(self._typed)
        if self._first_action:
            self.action_do(*self._first_action)

    def _hang_up(self, number: int, _: object) -> None:
        """The terminal is gone, and with it any orderly way to take the screen down."""
        self._backstage.finish(self.bench.close_backstage(), seconds=5)
        os._exit(128 + number)
