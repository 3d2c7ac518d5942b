"""Run one conversation for a front end: take its input, queue turns, and emit events."""

import asyncio
import sqlite3
from collections.abc import Callable, Sequence
from contextlib import suppress

from msgspec.structs import replace

from neo_tui.agent.events import Delta
from neo_tui.agent.messages import ContentBlock, replace_surrogates
from neo_tui.chat import prompt_history
from neo_tui.chat.attachments import read_attachments
from neo_tui.chat.command_handlers import save_pasted_key
from neo_tui.chat.commands import COMMANDS, NEEDS_INTERACTIVE_SHELL
from neo_tui.chat.completion import Completer
from neo_tui.chat.events import (
    NOT_SAVED_WARNING,
    TAIL_ENTRIES,
    ChatEvent,
    ChatStatus,
    CommandReply,
    SessionOpened,
)
from neo_tui.chat.format import TurnActivity
from neo_tui.chat.router import CommandInput, Router, ShellInput, TurnInput
from neo_tui.chat.runs import ChatRuns
from neo_tui.chat.startup import StartupOptions
from neo_tui.chat.turns import QueuedMessage, TurnQueue
from neo_tui.config.errors import UsageError
from neo_tui.config.providers import looks_like_key
from neo_tui.repo.git import current_branch
from neo_tui.runs.pipeline.registry import PipelineRegistry
from neo_tui.runs.store import list_unreported_runs
from neo_tui.runs.tools import CHAT_TOOLS
from neo_tui.safety.grant import Access, Grant
from neo_tui.session.entries import NoticeEntry
from neo_tui.session.errors import format_error
from neo_tui.session.events import Alert, SessionEvent
from neo_tui.session.questions import Answer, Asker, Question
from neo_tui.session.runtime import Runtime
from neo_tui.session.session import Session
from neo_tui.session.store import SessionStore
from neo_tui.skill.definitions import load_skills

SAVE_RETRY_SECONDS = 1.0  # between attempts to save what is only in memory


class Chat:
    """One conversation. Call every method on one event loop, which need not be the screen's."""

    def __init__(
        self,
        launch: StartupOptions,
        emit: Callable[[ChatEvent], None],
        asker: Asker | None,
        session_id: str | None = None,
    ) -> None:
        self.launch, self.emit, self.asker = launch, emit, asker
        self.project = launch.config.project
        self.runtime = Runtime(launch.config, asker, launch.yolo)
        self.completer = Completer(self.runtime.workspace, self.project, lambda: self.router)
        self.runtime.extra_tools += CHAT_TOOLS
        self.background = ChatRuns(self)
        self.queue = TurnQueue(self, self._on_task_ended)
        self.read_only = False
        self._activity = TurnActivity(self.project.cwd)
        self._submit_lock = asyncio.Lock()
        self._branch = current_branch(self.project)
        self._sandbox: str | None = None
        self._stale = ""
        self._status = ChatStatus()
        self.warmed = asyncio.Event()
        self._open_session(self._open_store(session_id, launch.config.settings.model))

    @property
    def router(self) -> Router:
        skills = self.runtime.skills.found
        return Router(
            COMMANDS,
            self.launch.phases,
            skills,
            lambda: PipelineRegistry(self.project).names,
            lambda: self.launch.untrusted_overrides(skills),
        )

    @property
    def busy(self) -> bool:
        return bool(self.queue.tasks)

    async def warm_up(self) -> None:
        """Do the slow things that the first request needs."""
        await self.runtime.warm_up(self.session.log.model)
        if not self.queue.main_task:
            self.session.close_interrupted_turn()
        self.warmed.set()
        self.publish_status()

    async def run_background_tasks(self) -> None:
        """Save and poll periodically, in an interactive chat. Cancel this before closing."""
        await asyncio.gather(self._save_periodically(), self._poll_periodically())

    async def _save_periodically(self) -> None:
        """Retry failed saves. This is a separate loop, since a full disk may end the polling."""
        while True:
            await asyncio.sleep(SAVE_RETRY_SECONDS)
            self.save()

    async def _poll_periodically(self) -> None:
        try:
            await self.warm_up()
            await self._check_sandbox()
            await self.completer.find_pipelines()  # So that the first `/` waits for no YAML.
            while True:
                with suppress(sqlite3.OperationalError):
                    self._stale = self.session.staleness()
                    self.background.poll()
                await asyncio.sleep(self.background.poll_interval)
        except Exception as error:
            self.emit(Alert(format_error(error)))

    def save(self) -> bool:
        """Try again to save what is only in memory. Return whether everything is saved."""
        if self.session.log.unsaved and self.session.save():
            self.emit(CommandReply("The session is saved now."))
            self.publish_status()
        return not self.session.log.unsaved

    def require_saved(self) -> None:
        if not self.save():
            raise UsageError(f"{NOT_SAVED_WARNING} Leaving the session now would lose that part.")

    def switch_to(self, session_id: str | None, discard: bool = False) -> None:
        """Open a saved session, or a new one, which picks up changed instructions and skills.

        With `discard`, it does not matter if the present session could not be saved.
        """
        self.require_idle()
        if not discard:
            self.require_saved()
        log = self._open_store(session_id, self.session.log.model)
        self.session.close()
        self.runtime.skills = load_skills(self.project)
        self._open_session(log)

    async def submit(self, typed: str, attached: Sequence[ContentBlock] = ()) -> None:
        """Act on what was typed, or raise `NeoError` and change nothing."""
        typed = replace_surrogates(typed)
        if looks_like_key(typed):
            return await save_pasted_key(self, typed)
        route = self.router.route(typed)
        if self.asker:
            self.add_to_history(typed)
        async with self._submit_lock:  # Nothing overtakes a message whose files are being read.
            if isinstance(route, TurnInput):
                files = await read_attachments(typed, self.runtime.workspace, self.session.seen)
                return self.post(route, [*files, *attached])
        match route:
            case CommandInput(name, arguments):
                await COMMANDS[name].run(self, arguments)
            case ShellInput(command):
                self.queue.start_shell_command(command)
        self.publish_status()

    def post(self, turn: TurnInput, attached: Sequence[ContentBlock] = ()) -> None:
        """Start a turn, or steer or follow the one that is under way."""
        if self.missing_key:
            raise UsageError(self.missing_key)
        self.background.report_ended(list_unreported_runs(self.runtime.db, self.session.log.id))
        self.queue.post(QueuedMessage(turn, list(attached)))

    def use_model(self, name: str) -> None:
        log, before = self.session.log, self.session.log.model
        log.model, self.missing_key = name, self.runtime.providers.missing_key(name)
        if log.length and name != before:
            self.session.record(NoticeEntry(f"The model is now {name}."))
        self.publish_status()

    def add_to_history(self, typed: str) -> None:
        if typed.strip() and not looks_like_key(typed):
            prompt_history.save_prompt(self.runtime.db, self.project, self.session.log.id, typed)

    async def ask(self, question: Question) -> Answer:
        if self.asker is None:
            raise UsageError(NEEDS_INTERACTIVE_SHELL)
        return await self.asker(question)

    async def confirm(self, question: Question) -> int | None:
        """Ask one of neo's own questions. Return the option chosen, or None for typed text."""
        answer = await self.ask(replace(question, takes_words=False))
        return answer if isinstance(answer, int) else None

    def interrupt(self) -> None:
        for task in self.queue.tasks:
            if not task.cancelling():  # A second Esc must not cut the cleanup short.
                task.cancel()

    async def idle(self) -> None:
        while tasks := self.queue.tasks:
            await asyncio.wait(tasks)

    def require_idle(self) -> None:
        if self.busy:
            raise UsageError("That must wait until this turn ends. Esc interrupts it.")

    def toggle_read_only(self) -> None:
        self.read_only = not self.read_only
        self.publish_status()

    async def close(self) -> None:
        self.interrupt()
        await self.idle()
        self.session.close()
        await self.runtime.close()

    def publish_status(self) -> None:
        log, work = self.session.log, self.queue
        window = self.runtime.window(log.model) if self.warmed.is_set() and log.length else None
        status = ChatStatus(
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
            busy_since=work.busy_since,
            label=work.turn.label if work.turn else "",
            activity=self._activity.text if work.main_task else " · ".join(work.shells.values()),
            checklist=self.session.checklist,
            waiting=work.waiting.typed,
            runs=self.background.runs,
            decisions=self.background.decisions,
        )
        if status != self._status:
            self._status = status
            self.emit(status)

    async def _check_sandbox(self) -> None:
        state = await self.runtime.sandbox_state()
        self._sandbox = state.name
        if state.problem and not self.launch.yolo:
            self.emit(Alert(state.problem))
        self.publish_status()

    def _open_store(self, session_id: str | None, model: str) -> SessionStore:
        if session_id is None:
            return SessionStore(self.runtime.db, self.project, model)
        log = SessionStore.reopen(self.runtime.db, self.project, session_id)
        log.model = self.launch.flags.get("model") or log.model
        return log

    def _open_session(self, log: SessionStore) -> None:
        self.session = Session(self.runtime, log, self._on_event, self._grant)
        self.missing_key = self.runtime.providers.missing_key(log.model)
        self._stale = ""
        self.emit(SessionOpened(self.launch, log.read(last=TAIL_ENTRIES)))
        skills = self.runtime.skills
        for problem in (*self.launch.notices_for(skills.found), *skills.problems):
            self.emit(Alert(problem))
        if self.warmed.is_set():
            self.session.close_interrupted_turn()
        self.publish_status()

    def _grant(self) -> Grant:
        read_only = self.read_only or (self.queue.turn and self.queue.turn.read_only)
        return Grant(Access.ASK if read_only else Access.WRITE, self.launch.yolo)

    def _on_event(self, event: SessionEvent) -> None:
        self.emit(event)
        self._activity.on_event(event)
        if self._activity.text != self._status.activity or not isinstance(event, Delta):
            self.publish_status()

    def _on_task_ended(self) -> None:
        self._branch = current_branch(self.project)
        self.publish_status()
