"""`neo --plain`: join a chat to lines in and lines out."""

import asyncio
import signal
import sys
from collections.abc import Awaitable
from contextlib import suppress

from neo_tui.chat.events import NOT_SAVED, ChatEvent, Opened, Returned, Status
from neo_tui.chat.faults import message_of
from neo_tui.chat.keyboard import is_command
from neo_tui.chat.launch import Launch
from neo_tui.chat.prompt_history import recall
from neo_tui.chat.router import slash_command
from neo_tui.chat.switching import Seat
from neo_tui.config.credentials import looks_like_key
from neo_tui.plain.commands import OWN_COMMANDS
from neo_tui.plain.keyboard import Actions, Keyboard
from neo_tui.plain.narrator import Narrator
from neo_tui.plain.pipe import Pipe
from neo_tui.plain.questions import Questions


async def converse(launch: Launch, session_id: str | None, typed: str) -> tuple[int, str]:
    """The exit status, and the id of the session that was open at the end, if it is saved."""
    return await _Repl(launch, session_id).run(typed)


class _Repl:
    def __init__(self, launch: Launch, session_id: str | None) -> None:
        self._lines = asyncio.Queue[str]()
        self._handling = True
        self._commands: list[asyncio.Task[None]] = []  # typed at a question
        self._ended = asyncio.get_running_loop().create_future()
        self._user = Keyboard(self._actions()) if sys.stdin.isatty() else Pipe(self._take_piped)
        self._narrator = Narrator(self._user.say)
        self._questions = Questions(self._user.say, self._show_prompt, sys.stdin.isatty())
        self._seat = Seat(launch, self._hear, self._questions.ask, session_id)

    async def run(self, typed: str) -> tuple[int, str]:
        loop = asyncio.get_running_loop()
        loop.add_signal_handler(signal.SIGINT, self._end, 130)  # At a terminal, Ctrl+C is a key.
        loop.add_signal_handler(signal.SIGTERM, self._end, 0)
        loop.add_signal_handler(signal.SIGHUP, self._end, 0)
        self._welcome()
        self._lines.put_nowait(typed)
        tasks = [asyncio.create_task(self._user.listen()), asyncio.create_task(self._work())]
        try:
            ways_out = [self._ended, *tasks]
            done, _ = await asyncio.wait(ways_out, return_when=asyncio.FIRST_COMPLETED)
            status = done.pop().result() or 0
        finally:
            self._end(0)
            self._seat.chat.remember(self._user.draft)
            tasks += self._commands
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)
            await self._seat.close()
        if self._seat.chat.session.log.unsaved:
            status = status or 1
        return status, self._narrator.status.session_id

    def _actions(self) -> Actions:
        return Actions(
            self._take_typed,
            self._interrupt,
            self._leave,
            lambda draft: self._seat.chat.remember(draft),
            lambda: self._seat.chat.toggle_read_only(),
            lambda token: self._seat.chat.completer.complete(token),
        )

    def _welcome(self) -> None:
        chat, say = self._seat.chat, self._user.say
        if chat.launch.yolo:
            say("Warning: --yolo is on. There is no sandbox, and nothing asks.")
        if chat.missing_key:
            say(f"{chat.missing_key} You can paste a key here.")
        if isinstance(self._user, Keyboard):
            say("Type a message, or /help. Ctrl+C interrupts, and Ctrl+D leaves.")

    def _take_typed(self, line: str, begun: float) -> None:
        if _quits(line):
            return self._leave(anyway=line.split()[1:] == ["anyway"])
        if self._questions.waiting and is_command(line):
            # It cannot wait in the queue, which the command that asked may be holding up.
            self._commands.append(asyncio.create_task(self._attempt(self._handle(line), line)))
        elif not self._questions.claim(line, begun):
            self._lines.put_nowait(line)
        self._show_prompt()

    def _leave(self, anyway: bool = False) -> None:
        if anyway or self._seat.chat.save():
            self._end(0)
        else:
            self._user.say(f"Warning: {NOT_SAVED} To leave without it, type /quit anyway.")

    async def _take_piped(self, line: str) -> bool:
        if _quits(line):
            return False
        self._lines.put_nowait(line)
        await self._lines.join()
        await self._seat.chat.idle()
        return True

    async def _work(self) -> None:
        await self._attempt(self._seat.greet())
        while True:
            self._handling = False
            self._show_prompt()
            line = await self._lines.get()
            self._handling = True
            if line.strip():
                await self._attempt(self._handle(line), give_back=line)
            self._lines.task_done()

    async def _handle(self, line: str) -> None:
        chat, command = self._seat.chat, slash_command(line)
        if command and command.name in OWN_COMMANDS:
            chat.remember(line)
            return await OWN_COMMANDS[command.name](self._seat, command.arguments)
        await chat.submit(line)
        if line in self._narrator.status.waiting:
            self._user.say("Queued.")
        await asyncio.sleep(0)  # A turn that has just been started says that it is busy.

    async def _attempt(self, work: Awaitable[None], give_back: str = "") -> None:
        """This is where line mode turns an error into a message."""
        try:
            await work
        except Exception as error:
            self._user.say(f"Error: {message_of(error)}")
            if give_back and not looks_like_key(give_back):
                self._user.give_back(give_back)
        except asyncio.CancelledError:  # Ctrl+C at a question ends only what asked it.
            if self._ended.done():
                raise

    def _hear(self, event: ChatEvent) -> None:
        with suppress(OSError):  # The terminal has gone, and the turn must still be saved.
            self._narrator.hear(event)
            match event:
                case Returned(text):
                    self._user.give_back(text)
                case Status():
                    self._show_prompt()
                case Opened():
                    self._questions.cancel()  # It was about the session before.
                    asyncio.get_running_loop().call_soon(self._load_history)

    def _load_history(self) -> None:
        if isinstance(self._user, Keyboard):
            self._user.recall(recall(self._seat.chat.wiring.db, self._seat.chat.place))

    @property
    def _busy(self) -> bool:
        return self._narrator.status.busy_since is not None

    def _show_prompt(self) -> None:
        """There is none during a turn, or a screen reader would repeat it after every line."""
        if isinstance(self._user, Keyboard):
            ready = not (self._busy or self._handling or self._ended.done()) and self._lines.empty()
            self._user.prompt("answer> " if self._questions.waiting else "> " * ready)

    def _interrupt(self) -> bool:
        if self._busy:
            self._seat.chat.interrupt()
        elif self._questions.waiting:
            self._user.say("Skipped.")
        else:
            return False
        self._questions.cancel()
        return True

    def _end(self, status: int) -> None:
        if not self._ended.done():
            self._ended.set_result(status)


def _quits(line: str) -> bool:
    return (command := slash_command(line)) is not None and command.name in ("quit", "exit")
