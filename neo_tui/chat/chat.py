"""One conversation as a person has it: what they type, what waits its turn, and what is shown."""

import asyncio
import sqlite3
from collections.abc import Callable, Sequence
from contextlib import suppress

from msgspec.structs import replace

from neo_tui.agent.events import Delta
from neo_tui.agent.messages import Block, well_formed
from neo_tui.chat import prompt_history
from neo_tui.chat.activity import Activity
from neo_tui.chat.attachments import attachments_in
from neo_tui.chat.background import Background
from neo_tui.chat.changing_commands import take_key
from neo_tui.chat.commands import COMMANDS, IN_THE_SHELL
from neo_tui.chat.completion import Completer
from neo_tui.chat.events import NOT_SAVED, TAIL, ChatEvent, Info, Opened, Status
from neo_tui.chat.faults import message_of
from neo_tui.chat.launch import Launch
from neo_tui.chat.outbox import Letter
from neo_tui.chat.router import Native, Router, Shell, Turn
from neo_tui.chat.work import Work
from neo_tui.config.credentials import looks_like_key
from neo_tui.config.errors import UsageError
from neo_tui.repo.branch import current_branch
from neo_tui.runs.pipeline.library import Library
from neo_tui.runs.records import unreported
from neo_tui.runs.tools import CHAT_TOOLS
from neo_tui.safety.grant import Access, Grant
from neo_tui.session.entries import Notice
from neo_tui.session.events import Alert, SessionEvent
from neo_tui.session.log import Log
from neo_tui.session.questions import Answer, Asker, Question
from neo_tui.session.session import Session
from neo_tui.session.wiring import Wiring
from neo_tui.skill.discovery import load_skills

SAVE_SECONDS = 1.0  # between attempts to save what is only in memory


class Chat:
    """Every method belongs to one event loop, which need not be the screen's."""

    def __init__(
        self,
        launch: Launch,
        emit: Callable[[ChatEvent], None],
        asker: Asker | None,
        session_id: str | None = None,
    ) -> None:
        self.launch, self.emit, self.asker = launch, emit, asker
        self.place = launch.config.place
        self.wiring = Wiring(launch.config, asker, launch.yolo)
        self.completer = Completer(self.wiring.workspace, self.place, lambda: self.router)
        self.wiring.extra_tools += CHAT_TOOLS
        self.background = Background(self)
        self.work = Work(self, self._work_ended)
        self.read_only = False
        self._activity = Activity(self.place.cwd)
        self._in_order = asyncio.Lock()
        self._branch = current_branch(self.place)
        self._sandbox: str | None = None
        self._stale = ""
        self._status = Status()
        self.warmed = asyncio.Event()
        self._open(self._log_of(session_id, launch.config.settings.model))

    @property
    def router(self) -> Router:
        skills = self.wiring.skills.found
        return Router(
            COMMANDS,
            self.launch.phases,
            skills,
            lambda: Library(self.place).names,
            lambda: self.launch.untrusted(skills),
        )

    @property
    def busy(self) -> bool:
        return bool(self.work.tasks)

    async def warm_up(self) -> None:
        """Do the slow things that the first request needs."""
        await self.wiring.warm_up(self.session.log.model)
        if not self.work.main:
            self.session.settle()
        self.warmed.set()
        self.publish()

    async def attend(self) -> None:
        """What a chat with a person at it does by itself. Cancel it before closing."""
        await asyncio.gather(self._keep_saving(), self._keep_current())

    async def _keep_saving(self) -> None:
        """This has a loop of its own, since a full disk may well end the other."""
        while True:
            await asyncio.sleep(SAVE_SECONDS)
            self.save()

    async def _keep_current(self) -> None:
        try:
            await self.warm_up()
            await self._check_sandbox()
            await self.completer.find_pipelines()  # So that the first `/` waits for no YAML.
            while True:
                with suppress(sqlite3.OperationalError):
                    self._stale = self.session.staleness()
                    self.background.look()
                await asyncio.sleep(self.background.interval)
        except Exception as error:
            self.emit(Alert(message_of(error)))

    def save(self) -> bool:
        """Try again to save what is only in memory. Return whether everything is saved."""
        if self.session.log.unsaved and self.session.save():
            self.emit(Info("The session is saved now."))
            self.publish()
        return not self.session.log.unsaved

    def require_saved(self) -> None:
        if not self.save():
            raise UsageError(f"{NOT_SAVED} Leaving the session now would lose that part.")

    def switch_to(self, session_id: str | None, discard: bool = False) -> None:
        """A saved session, or a new one. A new one picks up changed instructions and skills.

        With `discard`, it does not matter if the present session could not be saved.
        """
        self.require_idle()
        if not discard:
            self.require_saved()
        log = self._log_of(session_id, self.session.log.model)
        self.session.close()
        self.wiring.skills = load_skills(self.place)
        self._open(log)

    async def submit(self, typed: str, attached: Sequence[Block] = ()) -> None:
        """Act on what was typed, or raise `NeoError` and change nothing."""
        typed = well_formed(typed)
        if looks_like_key(typed):
            return await take_key(self, typed)
        route = self.router.route(typed)
        if self.asker:
            self.remember(typed)
        async with self._in_order:  # Nothing overtakes a message whose files are being read.
            if isinstance(route, Turn):
                files = await attachments_in(typed, self.wiring.workspace, self.session.seen)
                return self.post(route, [*files, *attached])
        match route:
            case Native(name, arguments):
                await COMMANDS[name].run(self, arguments)
            case Shell(command):
                self.work.run_beside(command)
        self.publish()

    def post(self, turn: Turn, attached: Sequence[Block] = ()) -> None:
        """Start a turn, or steer or follow the one that is under way."""
        if self.missing_key:
            raise UsageError(self.missing_key)
        self.background.tell(unreported(self.wiring.db, self.session.log.id))
        self.work.post(Letter(turn, list(attached)))

    def use_model(self, name: str) -> None:
        log, before = self.session.log, self.session.log.model
        log.model, self.missing_key = name, self.wiring.connection.missing_key(name)
        if log.length and name != before:
            self.session.record(Notice(f"The model is now {name}."))
        self.publish()

    def remember(self, typed: str) -> None:
        if typed.strip() and not looks_like_key(typed):
            prompt_history.remember(self.wiring.db, self.place, self.session.log.id, typed)

    async def ask(self, question: Question) -> Answer:
        if self.asker is None:
            raise UsageError(IN_THE_SHELL)
        return await self.asker(question)

    async def confirm(self, question: Question) -> int | None:
        """For neo's own questions: the option chosen, or nothing if the person typed on."""
        answer = await self.ask(replace(question, takes_words=False))
        return answer if isinstance(answer, int) else None

    def interrupt(self) -> None:
        for task in self.work.tasks:
            if not task.cancelling():  # A second Esc must not cut the tidying short.
                task.cancel()

    async def idle(self) -> None:
        while tasks := self.work.tasks:
            await asyncio.wait(tasks)

    def require_idle(self) -> None:
        if self.busy:
            raise UsageError("That must wait until this turn ends. Esc interrupts it.")

    def toggle_read_only(self) -> None:
        self.read_only = not self.read_only
        self.publish()

    async def close(self) -> None:
        self.interrupt()
        await self.idle()
        self.session.close()
        await self.wiring.close()

    def publish(self) -> None:
        log, work = self.session.log, self.work
        window = self.wiring.window(log.model) if self.warmed.is_set() and log.length else None
        status = Status(
            session_id=log.id if log.length else "",
            title=log.title,
            model=log.model,
            branch=self._branch,
            spend=log.spend,
            context=round(100 * self.session.context.tokens / window) if window else None,
            read_only=self._grant().access is not Access.WRITE,
            sandbox=self._sandbox,
            stale=self._stale,
            unsaved=log.unsaved,
            needs_key=bool(self.missing_key),
            busy_since=work.since,
            label=work.turn.label if work.turn else "",
            activity=self._activity.text if work.main else " · ".join(work.shells.values()),
            checklist=self.session.checklist,
            waiting=work.outbox.typed,
            runs=self.background.runs,
            decisions=self.background.decisions,
        )
        if status != self._status:
            self._status = status
            self.emit(status)

    async def _check_sandbox(self) -> None:
        state = await self.wiring.sandbox_state()
        self._sandbox = state.name
        if state.problem and not self.launch.yolo:
            self.emit(Alert(state.problem))
        self.publish()

    def _log_of(self, session_id: str | None, model: str) -> Log:
        if session_id is None:
            return Log(self.wiring.db, self.place, model)
        log = Log.reopen(self.wiring.db, self.place, session_id)
        log.model = self.launch.flags.get("model") or log.model
        return log

    def _open(self, log: Log) -> None:
        self.session = Session(self.wiring, log, self._hear, self._grant)
        self.missing_key = self.wiring.connection.missing_key(log.model)
        self._stale = ""
        self.emit(Opened(self.launch, log.read(last=TAIL)))
        skills = self.wiring.skills
        for problem in (*self.launch.notices_for(skills.found), *skills.problems):
            self.emit(Alert(problem))
        if self.warmed.is_set():
            self.session.settle()
        self.publish()

    def _grant(self) -> Grant:
        read_only = self.read_only or (self.work.turn and self.work.turn.read_only)
        return Grant(Access.ASK if read_only else Access.WRITE, self.launch.yolo)

    def _hear(self, event: SessionEvent) -> None:
        self.emit(event)
        self._activity.hear(event)
        if self._activity.text != self._status.activity or not isinstance(event, Delta):
            self.publish()

    def _work_ended(self) -> None:
        self._branch = current_branch(self.place)
        self.publish()
