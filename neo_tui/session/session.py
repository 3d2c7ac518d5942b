"""Run the agent loop for one conversation: save each message, recover from errors, and stop a model
that repeats itself.
"""

import math
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import aclosing, suppress
from functools import cached_property

from neo_tui.agent.events import Event, Retrying, TextDelta, TurnEnded
from neo_tui.agent.loop import Agent
from neo_tui.agent.messages import (
    Message,
    Prompt,
    Reply,
    ToolResult,
    replace_surrogates,
    text_block,
)
from neo_tui.agent.protocols import ContentRejected, ContextOverflow, ModelRequest, ProviderError
from neo_tui.config.format import format_tokens
from neo_tui.journal.entries import Origin
from neo_tui.memory.notes import NoteFilter
from neo_tui.memory.search import format_for_model, recall_notes
from neo_tui.role.definitions import Role
from neo_tui.safety.grant import Access, Grant
from neo_tui.session.budget import MeteredProvider, resolve_model
from neo_tui.session.context import ModelContext, compact, estimate_tokens
from neo_tui.session.entries import (
    ChecklistUpdated,
    Compacted,
    ContentDropped,
    CwdChanged,
    Entry,
    FilesRestored,
    ModelNotification,
    NotesRecalled,
    Rewound,
    SessionHeader,
)
from neo_tui.session.events import Alert, SavedEntry, SessionEvent, Waiting
from neo_tui.session.hooks import HookRunner
from neo_tui.session.masking import EntryT, mask_entry
from neo_tui.session.prompt import InstructionLoader, StalenessChecker, build_system_prompt
from neo_tui.session.runtime import Runtime
from neo_tui.session.store import SessionNotSaved, SessionStore, live_entries
from neo_tui.session.tool_calls import GatedTool
from neo_tui.session.tools import create_tools
from neo_tui.store.repositories import valid_utf8
from neo_tui.tools.read_tracker import ReadTracker
from neo_tui.workflow.checklist import Checklist

LONGEST_CYCLE = 3  # rounds
MAX_REPEATS_SAME_RESULTS = 6
MAX_REPEATS_ANY_RESULTS = 30  # Results may differ only by a time stamp.

COMPACT_AT = 0.85  # of the window
MAX_COMPACTIONS = 2  # with no reply between them
OVERSIZED_MESSAGE_SHARE = 0.8


class RepetitionDetector:
    def __init__(self) -> None:
        self._calls: deque[int] = deque(maxlen=LONGEST_CYCLE * MAX_REPEATS_ANY_RESULTS)
        self._rounds: deque[int] = deque(maxlen=LONGEST_CYCLE * MAX_REPEATS_SAME_RESULTS)

    def add_entry(self, entry: Entry) -> None:
        match entry:
            case Prompt():
                self._calls.clear()
                self._rounds.clear()
            case Reply():
                calls = hash(str([(call.name, call.arguments) for call in entry.calls]))
                self._calls.append(calls)
                self._rounds.append(calls)
            case ToolResult() if self._rounds:
                self._rounds[-1] += hash(entry.text)  # A sum, since they finish in any order.

    def check(self) -> None:
        for rounds, times in (
            (self._rounds, MAX_REPEATS_SAME_RESULTS),
            (self._calls, MAX_REPEATS_ANY_RESULTS),
        ):
            if _ends_in_cycle(list(rounds), times):
                raise ProviderError(
                    f"Stopped: the model made the same calls {times} times running."
                )


def _ends_in_cycle(rounds: Sequence[int], times: int) -> bool:
    return any(
        len(rounds) >= length * times and rounds[-length * times :] == [*rounds[-length:]] * times
        for length in range(1, LONGEST_CYCLE + 1)
    )


class ContextNearlyFull(ProviderError):
    """Raised in place of a request, to compact before the window fills."""


class Session:
    def __init__(
        self,
        runtime: Runtime,
        log: SessionStore,
        emit: Callable[[SessionEvent], None],
        grant: Callable[[], Grant],
        role: Role | None = None,
        parent: "Session | None" = None,
    ) -> None:
        self.runtime, self.log, self.emit, self.grant, self.role = runtime, log, emit, grant, role
        self.root_session: Session = parent.root_session if parent else self
        agent = role.name if role else "chat"
        self.origin = Origin(runtime.repository, self.root_session.log.id, agent, runtime.run_id)
        self.failure: ProviderError | None = None  # what ended the last turn, if a request did
        self.reminder: Callable[[], Prompt] | None = None  # of its task, after a compaction
        self.seen = ReadTracker(delivered=set())
        self.instructions = InstructionLoader(runtime.workspace, self.alert)
        self.hooks = HookRunner(
            runtime.config.settings.hooks,
            runtime.workspace,
            log.id,
            runtime.masker.mask,
            runtime.approvals,
            grant,
            self.alert,
        )
        self.checklist = _latest_checklist(
            [each.entry for each in log.read(kinds=[ChecklistUpdated], last=1)]
        )
        self._cwd = valid_utf8(runtime.config.project.cwd)
        self._repetition = RepetitionDetector()
        self._staleness = StalenessChecker(runtime.db, runtime.config.project, log)
        self._streamed: list[str] = []
        self._may_compact_early = True
        self._end_requested = False

    @cached_property
    def context(self) -> ModelContext:
        if self.log.length:
            return ModelContext.rebuild(self.log)
        is_chat = self.root_session is self and not self.runtime.run_id
        sources = self._staleness.digests() if is_chat else {}
        texts = (
            self.instructions.load_soul() if self.root_session is self else "",
            self.instructions.load_initial(),
        )
        system = build_system_prompt(self.runtime.workspace, self.role, *texts)
        specs = replace_surrogates([gated.tool.spec() for gated in self._tools.values()])
        return ModelContext(self._mask(SessionHeader(system, specs, self._cwd, sources)))

    def staleness(self) -> str:
        """Name what has changed since the session began, such as "SOUL.md, memory", if anything."""
        return ", ".join(self._staleness.changes(self.context))

    async def turn(
        self, prompt: Prompt, pending: Callable[[], Sequence[Prompt]] = tuple
    ) -> TurnEnded:
        """Run one turn; cancel it to interrupt.

        However it ends, the saved conversation is valid.
        """
        self.close_interrupted_turn()  # The last one may have ended in a crash.
        self._recall_notes(prompt.typed)
        self.add(prompt)
        self._may_compact_early, self._end_requested, self.failure = True, False, None
        self.runtime.checkpointer.start_first_snapshot(
            self.alert, lambda: self.runtime.providers.warm_up(self.log.model)
        )
        try:
            return await self._run_with_recovery(prompt, pending)
        except ProviderError as error:
            self.failure = error
            return TurnEnded("failed", str(error))
        finally:
            self.close_interrupted_turn()

    def end_turn(self) -> None:
        """End the turn once the current reply's calls are answered. Tools call this."""
        self._end_requested = True

    async def compact(self, focus: str = "", ongoing: Prompt | None = None) -> None:
        focus = self.runtime.masker.mask(focus)  # It is sent, and is in no entry.
        self.emit(Waiting("Compacting the conversation"))
        ongoing = self.reminder() if self.reminder else ongoing
        self.record(
            await compact(self.context, self.log, self.checklist, self._send, focus, ongoing)
        )

    def record(self, entry: Entry) -> None:
        """Mask an entry and save it, and only then show it."""
        self._save_and_emit(self._mask(entry))

    def _mask(self, entry: EntryT) -> EntryT:
        return mask_entry(self.runtime.masker, entry)

    def _save_and_emit(self, entry: Entry) -> None:
        self.context.apply_entry(entry)
        self._repetition.add_entry(entry)
        if isinstance(entry, Message):
            self.seen.track_message(entry)
        elif isinstance(entry, Compacted | Rewound):
            self.seen.reset_context()
        if isinstance(entry, ChecklistUpdated):
            self.checklist = entry.checklist
        was_saved = not self.log.unsaved
        try:
            self.log.append([entry] if self.log.length else [self.context.header, entry])
        except SessionNotSaved as error:
            if was_saved:
                self.alert(f"{error} It stays in memory, and neo keeps trying.")
        self.emit(SavedEntry(self.log.length - 1, entry))

    def save(self) -> bool:
        """Try again to save what is only in memory. Return whether everything is saved."""
        if self.log.unsaved:
            with suppress(SessionNotSaved):
                self.log.append([])
        return not self.log.unsaved

    def close_interrupted_turn(self) -> None:
        """Save the text streamed so far, and a result for each call that was cut short."""
        text, self._streamed = "".join(self._streamed), []
        if text.strip():
            self.add(Reply([text_block(text)], self.log.model, "interrupted"))
        for result in self.context.history.missing_results:
            self.add(result)

    def rewind(self, rewound: Rewound) -> None:
        self.record(rewound)
        self.context = ModelContext.rebuild(self.log)
        for each in self.log.read(rewound.to, kinds=[FilesRestored]):
            # The model still remembers making those edits, so it must know what became of them.
            if isinstance(each.entry, FilesRestored) and any(
                p < rewound.to for p in each.entry.edits
            ):
                self.record(ModelNotification(each.entry.for_model))
        if (
            checklist := _latest_checklist(live_entries(self.log, [ChecklistUpdated]))
        ) != self.checklist:
            self.record(ChecklistUpdated(checklist))

    def alert(self, text: str) -> None:
        self.root_session.emit(Alert(text))

    def charge(self, cost: float | None) -> None:
        for session in {self, self.root_session}:
            session.log.spend = session.log.spend.plus(cost)

    def create_subagent(self, role: Role, emit: Callable[[SessionEvent], None]) -> "Session":
        project, model = self.runtime.config.project, role.model or self.log.model
        log = SessionStore(self.runtime.db, project, model, "subagent", parent=self.log.id)
        access = Access.READ if role.read_only else Access.WRITE
        return Session(self.runtime, log, emit, lambda: self.grant().narrowed(access), role, self)

    def close(self) -> None:
        try:
            if self.log.unsaved:
                self.log.append([])
        except SessionNotSaved as error:
            self.alert(str(error))
        self.log.close()

    @cached_property
    def _tools(self) -> dict[str, GatedTool]:
        return {tool.name: GatedTool(tool, self) for tool in create_tools(self)}

    def _recall_notes(self, message: str) -> None:
        """Recall notes before the first reply. A subagent gets none: its parent tells it enough."""
        if self.root_session is not self or self.log.read(kinds=[Reply, NotesRecalled], last=1):
            return
        db = self.runtime.db
        if notes := recall_notes(db, NoteFilter.of(db, self.runtime.config.project), message):
            self.record(
                NotesRecalled(format_for_model(notes), {note.id: note.updated_at for note in notes})
            )

    async def _run_with_recovery(
        self, prompt: Prompt, pending: Callable[[], Sequence[Prompt]]
    ) -> TurnEnded:
        compactions = 0
        while True:
            try:
                return await self._run_loop(pending)
            except ContentRejected as error:
                if not self.context.history.drop_content(error.what):
                    raise
                self.record(ContentDropped(error.what))
            except ContextNearlyFull:
                try:
                    await self.compact(ongoing=prompt)
                    self._may_compact_early = not self._is_nearly_full()
                except ProviderError as error:
                    self._may_compact_early = False
                    self.alert(f"Could not compact, so the history is as it was. {error}")
            except ContextOverflow as error:
                compactions = 1 if self.context.replies else compactions + 1
                oversized = self._oversized_message()
                if compactions <= MAX_COMPACTIONS and not oversized:
                    await self.compact(ongoing=prompt)
                    continue
                reason = self._format_overflow()
                if oversized and not self.role:  # Or the next message would overflow too.
                    self.rewind(oversized)
                raise ProviderError(reason) from error

    async def _run_loop(self, pending: Callable[[], Sequence[Prompt]]) -> TurnEnded:
        if self.context.cwd != self._cwd:
            self.record(CwdChanged(self._cwd))
        opening, provider = self.context.header, MeteredProvider(self, self._check_before_request)
        agent = Agent(
            provider,
            opening.system,
            opening.tools,
            self._tools,
            pending,
            self.runtime.retry,
            self._mask,
        )
        async with aclosing(agent.run(self.context.history)) as events:
            async for event in events:
                if isinstance(event, TurnEnded):
                    return event
                self._on_event(event)
                if self._end_requested and not self.context.history.missing_results:
                    return TurnEnded("completed")
        raise AssertionError("the loop always ends with Stopped")

    def _on_event(self, event: Event) -> None:
        if isinstance(event, TextDelta):
            self._streamed.append(event.text)
        elif isinstance(event, Reply | Retrying):
            self._streamed.clear()
        if isinstance(event, Prompt | Reply | ToolResult):
            self._save_and_emit(event)  # The loop has masked it.
        elif not isinstance(event, TurnEnded):
            self.emit(event)

    async def _send(self, request: ModelRequest) -> Reply:
        """Send one request outside the loop, and return the reply."""
        reply = Reply([])
        async for event in self.runtime.retry.stream(MeteredProvider(self), request):
            if isinstance(event, Reply):
                reply = event
            elif isinstance(event, Retrying):
                self.emit(event)
        return reply

    def _check_before_request(self) -> None:
        self._repetition.check()
        is_due = self._may_compact_early and self.context.replies and self._is_nearly_full()
        if is_due and not self._oversized_message():
            raise ContextNearlyFull

    def _oversized_message(self) -> Rewound | None:
        """Return the rewind that takes back an unanswered message too large for a summary to help.

        A compaction carries the message over whole, so it frees only the rest of the history.
        """
        *earlier, latest = self.log.read(kinds=[Prompt, Reply], last=2)
        if not isinstance(prompt := latest.entry, Prompt):
            return None
        window = self.runtime.providers.window(resolve_model(self)) or math.inf
        room = min(window, self.context.tokens * OVERSIZED_MESSAGE_SHARE)
        if earlier and estimate_tokens(prompt.content) < room:
            return None
        return Rewound(latest.position, prompt.typed)

    def _is_nearly_full(self) -> bool:
        window = self.runtime.providers.window(resolve_model(self))
        return window is not None and self.context.tokens > window * COMPACT_AT

    def _format_overflow(self) -> str:
        parts = ", ".join(
            f"{part} {format_tokens(size)}" for part, size in self.context.breakdown()[:3]
        )
        return f"This does not fit the model's window. In tokens, it holds {parts}. Send less."

    def add(self, message: Message) -> None:
        self.context.history.add(message := self._mask(message))
        self._save_and_emit(message)


def _latest_checklist(entries: list[Entry]) -> Checklist:
    return next(
        (each.checklist for each in entries[::-1] if isinstance(each, ChecklistUpdated)),
        Checklist(),
    )
