"""Hand keys on in order, each only once the keys before it have had their effect.

Textual sends a key to whatever has the focus on its arrival. What is typed just after a key that
opens a picker or changes the tab would land where that key was pressed.
"""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

from textual import events
from textual.app import App
from textual.message_pump import MessagePump
from textual.worker import Worker

from neo_tui.chat.faults import message_of
from neo_tui.config.printable import printable
from neo_tui.tui.composer import Composer

# A key gives the app the focus, so one that came before a blur must not be handed on after it.
Typing = events.Key | events.Paste | events.AppBlur | events.AppFocus
LONGEST_HOLD_SECONDS = 2.0
POLL_SECONDS = 0.002


class TypeAhead:
    def __init__(self, app: App[Any], send: Callable[[events.Event], Awaitable[None]]) -> None:
        self.keys = asyncio.Queue[Typing]()
        self._app, self._send = app, send
        self._actions: list[Worker[None]] = []

    def hold_for(self, action: Worker[None]) -> None:
        """Until it ends, or has opened a screen to take the keys."""
        self._actions.append(action)

    def release(self) -> None:
        self._actions.clear()

    async def hand_on(self) -> None:
        while True:
            event = await self.keys.get()
            if self._is_text(event):
                await self._deliver(event)
            else:
                await self._settle()
                await self._deliver(event)
                await self._settle()
            self.keys.task_done()

    def _is_text(self, event: Typing) -> bool:
        text = (
            event.is_printable if isinstance(event, events.Key) else isinstance(event, events.Paste)
        )
        focused = self._app.focused  # Only what one can type into keeps a letter for itself.
        return text and focused is not None and focused.check_consume_key("a", "a")

    async def _deliver(self, event: Typing) -> None:
        if isinstance(event, events.Paste) and not isinstance(self._app.focused, Composer):
            event.text = printable(event.text)  # Only the composer can fold it out of sight.
        try:
            await self._send(event)
        except Exception as error:  # Or no key would ever be handed on again.
            self._app.notify(printable(message_of(error)), markup=False)

    async def _settle(self) -> None:
        app = self._app
        try:
            async with asyncio.timeout(LONGEST_HOLD_SECONDS):
                while True:
                    screen, focused, acting = app.screen, app.focused, self._acting()
                    for node in (focused or screen).ancestors_with_self:
                        await _caught_up(node)
                    if acting or self._acting():
                        await asyncio.sleep(POLL_SECONDS)
                    elif (screen, focused) == (app.screen, app.focused):
                        return
        except TimeoutError:
            self.release()

    def _acting(self) -> bool:
        self._actions = [action for action in self._actions if not action.is_finished]
        return bool(self._actions) and len(self._app.screen_stack) == 1


async def _caught_up(node: MessagePump) -> None:
    """Wait until it has dealt with every message that it has now, or has been closed."""
    reached = asyncio.Event()
    if node.call_later(reached.set):
        while node.is_running and not reached.is_set():
            with suppress(TimeoutError):
                async with asyncio.timeout(POLL_SECONDS):
                    await reached.wait()
