"""One conversation as a person has it: what they type, what waits its turn, and what is shown."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace

from neo_tui.agent.events import Delta
from neo_tui.agent.messages import Block, Prompt, text_block, well_formed
from neo_tui.agent.protocols import ProviderError
from neo_tui.chat import prompt_history
from neo_tui.chat.activity import Activity
from neo_tui.chat.attachments import attachments_in
from neo_tui.chat.background import Background
from neo_tui.chat.commands import COMMANDS, IN_THE_SHELL, take_key
from neo_tui.chat.completion import Completer
from neo_tui.chat.events import ChatEvent, Opened, Returned, Status
from neo_tui.chat.launch import Launch
from neo_tui.chat.outbox import Letter, Outbox
from neo_tui.chat.router import Native, Router, Shell, Turn
from neo_tui.chat.turns import run_shell, run_turn
from neo_tui.config.credentials import looks_like_key
from neo_tui.config.errors import NeoError, UsageError
from neo_tui.repo.branch import current_branch
from neo_tui.runs.records import unreported
from neo_tui.runs.tools import CHAT_TOOLS
from neo_tui.safety.grant import Access, Grant
from neo_tui.session.events import Alert, SessionEvent
from neo_tui.session.log import Log
from neo_tui.session.questions import Answer, Asker, Question
from neo_tui.session.session import Session
from neo_tui.session.wiring import Wiring
from neo_tui.skill.discovery import load_skills

TAIL = 60  # entries: more than any screen shows
NO_KEY = "neo needs a model: a key in ANTHROPIC_API_KEY, or a local server in ANTHROPIC_BASE_URL."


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
        self.completer = Completer(self.wiring.workspace, lambda: self.router)
        self.wiring.extra_tools += CHAT_TOOLS
        self.background = Background(self)
        self.read_only = False
        self.needs_key = self.wiring.connection.needs_key
        self._activity = Activity(self.place.cwd)
        self._outbox = Outbox()
        self._in_order = asyncio.Lock()
        self._turn: Turn | None = None
        self._work: asyncio.Task[None] | None = None
        self._shells: dict[asyncio.Task[None], str] = {}
        self._busy_since = 0.0
        self._branch = current_branch(self.place)
        self._sandbox: str | None = None
        self._status = Status()
        self.warmed = asyncio.Event()
        self._open(self._log_of(session_id, launch.config.settings.model))

    @property
    def router(self) -> Router:
        return Router(COMMANDS, self.launch.phases, self.wiring.skills.found)

    @property
    def busy(self) -> bool:
        return bool(self._tasks())

    async def warm_up(self) -> None:
        """Do the slow things that the first request needs."""
        await self.wiring.warm_up(self.session.log.model)
        if not self._work:
            self.session.settle()
        self.warmed.set()
        self.publish()

    async def attend(self) -> None:
        """What a chat with a person at it does by itself. Cancel it before closing."""
        await self.warm_up()
        state = await self.wiring.sandbox_state()
        self._sandbox = state.name
        if state.problem and not self.launch.yolo:
            self.emit(Alert(state.problem))
        self.publish()
        await self.background.watch()

    def switch_to(self, session_id: str | None) -> None:
        """A saved session, or a new one. A new one picks up changed instructions and skills."""
        self.require_idle()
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
        match route:
            case Native(name, arguments):
                await COMMANDS[name].run(self, arguments)
            case Shell(command):
                task = asyncio.create_task(run_shell(self.session, command))
                self._begin()
                self._shells[task] = command
                task.add_done_callback(self._rest)
            case Turn():
                async with self._in_order:
                    files = await attachments_in(typed, self.wiring.workspace, self.session.seen)
                    return self.post(route, [*files, *attached])
        self.publish()

    def post(self, turn: Turn, attached: Sequence[Block] = ()) -> None:
        """Start a turn, or steer or follow the one that is under way."""
        if self.needs_key:
            raise UsageError(NO_KEY)
        self.background.tell(unreported(self.wiring.db, self.session.log.id))
        self._outbox.letters.append(Letter(turn, [*map(self._masked, attached)]))
        if self._work:
            self.publish()
        else:
            self.occupy()

    def remember(self, typed: str) -> None:
        if typed.strip() and not looks_like_key(typed):
            prompt_history.remember(self.wiring.db, self.place, self.session.log.id, typed)

    def occupy(self, first: Callable[[], Awaitable[object]] | None = None) -> None:
        """Be busy with `first`, if given, and then with each turn that waits."""
        self._begin()
        self._work = asyncio.create_task(self._work_through(first))
        self._work.add_done_callback(self._rest)

    async def ask(self, question: Question) -> Answer:
        if self.asker is None:
            raise UsageError(IN_THE_SHELL)
        return await self.asker(question)

    async def confirm(self, question: Question) -> int | None:
        """For neo's own questions: the option chosen, or nothing if the person typed on."""
        answer = await self.ask(replace(question, takes_words=False))
        return answer if isinstance(answer, int) else None

    def interrupt(self) -> None:
        for task in self._tasks():
            if not task.cancelling():  # A second Esc must not cut the tidying short.
                task.cancel()

    async def idle(self) -> None:
        while tasks := self._tasks():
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
        log = self.session.log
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
            needs_key=self.needs_key,
            busy_since=self._busy_since if self.busy else None,
            label=self._turn.label if self._turn else "",
            activity=self._activity.text if self._work else " · ".join(self._shells.values()),
            checklist=self.session.checklist,
            waiting=self._outbox.typed,
            runs=self.background.runs,
            decisions=self.background.decisions,
        )
        if status != self._status:
            self._status = status
            self.emit(status)

    def _log_of(self, session_id: str | None, model: str) -> Log:
        if session_id is None:
            return Log(self.wiring.db, self.place, model)
        log = Log.reopen(self.wiring.db, self.place, session_id)
        log.model = self.launch.flags.get("model") or log.model
        return log

    def _open(self, log: Log) -> None:
        self.session = Session(self.wiring, log, self._hear, self._grant)
        self.emit(Opened(self.launch, log.read(last=TAIL)))
        for problem in (*self.launch.notices, *self.wiring.skills.problems):
            self.emit(Alert(problem))
        if self.warmed.is_set():
            self.session.settle()
        self.publish()

    def _masked(self, block: Block) -> Block:
        return text_block(self.wiring.masker.mask(block["text"])) if "text" in block else block

    def _tasks(self) -> list[asyncio.Task[None]]:
        return [task for task in (self._work, *self._shells) if task]

    def _grant(self) -> Grant:
        read_only = self.read_only or (self._turn and self._turn.read_only)
        return Grant(Access.ASK if read_only else Access.WRITE, self.launch.yolo)

    def _hear(self, event: SessionEvent) -> None:
        self.emit(event)
        self._activity.hear(event)
        if self._activity.text != self._status.activity or not isinstance(event, Delta):
            self.publish()

    def _begin(self) -> None:
        if not self.busy:
            self._busy_since = time.monotonic()

    async def _work_through(self, first: Callable[[], Awaitable[object]] | None) -> None:
        try:
            if first:
                await first()
        except (NeoError, ProviderError, OSError) as error:
            return self.emit(Alert(str(error)))
        while self._outbox.letters:
            letter = self._outbox.letters.pop(0)
            self._turn, self._busy_since = letter.turn, time.monotonic()
            prompt = letter.prompt(self.session.context.commands)
            receipt = await run_turn(self.session, prompt, letter.turn.label, self._steering)
            if receipt.outcome != "completed":
                return None

    def _steering(self) -> list[Prompt]:
        return self._outbox.take_steering(self.session.context.commands)

    def _rest(self, task: asyncio.Task[None]) -> None:
        self._shells.pop(task, None)
        if task is self._work:
            self._work = self._turn = None
            if undelivered := self._outbox.take_back():
                self.emit(Returned(undelivered))
        self._branch = current_branch(self.place)
        self.publish()
