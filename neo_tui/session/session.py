"""Run the loop for one conversation: save each message, and recover where that is possible."""

import math
from collections.abc import Callable, Sequence
from contextlib import aclosing, suppress
from functools import cached_property

from neo_tui.agent.events import Event, Retrying, Stopped, TextDelta
from neo_tui.agent.loop import Agent
from neo_tui.agent.messages import Message, Prompt, Reply, ToolResult, text_block, well_formed
from neo_tui.agent.protocols import ContentRejected, ContextOverflow, ProviderError, Request
from neo_tui.config.wording import tokens
from neo_tui.journal.entries import Origin
from neo_tui.memory.notes import Reach
from neo_tui.memory.recall import framed, recall
from neo_tui.role.definitions import Role
from neo_tui.safety.grant import Access, Grant
from neo_tui.session.calls import Gated
from neo_tui.session.compaction import compact
from neo_tui.session.context import Context, estimate_tokens
from neo_tui.session.entries import (
    Compacted,
    Dropped,
    Entry,
    Moved,
    Opening,
    Recalled,
    Restored,
    Rewound,
    Steps,
    Told,
)
from neo_tui.session.events import Alert, Recorded, SessionEvent, Waiting
from neo_tui.session.hooks import Hooks
from neo_tui.session.instructions import Instructions
from neo_tui.session.log import Log, NotSaved
from neo_tui.session.masked_entries import E, masked_entry
from neo_tui.session.meter import Metered, model_of
from neo_tui.session.repetition import Repetition
from neo_tui.session.staleness import Staleness
from neo_tui.session.system_prompt import system_prompt
from neo_tui.session.timeline import live_entries
from neo_tui.session.toolbox import tools_of
from neo_tui.session.wiring import Wiring
from neo_tui.store.repositories import storable
from neo_tui.tools.seen import Seen
from neo_tui.workflow.checklist import Checklist

COMPACT_AT = 0.85  # of the window
MOST_COMPACTIONS = 2  # with no reply between them
MOST_OF_THE_CONTEXT = 0.8


class NearlyFull(ProviderError):
    """Raised in place of a request, to compact before the window fills."""


class Session:
    def __init__(
        self,
        wiring: Wiring,
        log: Log,
        emit: Callable[[SessionEvent], None],
        grant: Callable[[], Grant],
        role: Role | None = None,
        parent: "Session | None" = None,
    ) -> None:
        self.wiring, self.log, self.emit, self.grant, self.role = wiring, log, emit, grant, role
        self.top: Session = parent.top if parent else self
        agent = role.name if role else "chat"
        self.origin = Origin(wiring.repository, self.top.log.id, agent, wiring.run_id)
        self.failure: ProviderError | None = None  # what ended the last turn, if a request did
        self.reminder: Callable[[], Prompt] | None = None  # of its task, after a compaction
        self.seen = Seen(delivered=set())
        self.instructions = Instructions(wiring.workspace, self.alert)
        self.hooks = Hooks(
            wiring.config.settings.hooks,
            wiring.workspace,
            log.id,
            wiring.masker.mask,
            wiring.approvals,
            grant,
            self.alert,
        )
        self.checklist = _checklist_in([each.entry for each in log.read(kinds=[Steps], last=1)])
        self._cwd = storable(wiring.config.place.cwd)
        self._repetition = Repetition()
        self._staleness = Staleness(wiring.db, wiring.config.place, log)
        self._streamed: list[str] = []
        self._may_compact_early = True
        self._ending = False

    @cached_property
    def context(self) -> Context:
        if self.log.length:
            return Context.rebuild(self.log)
        is_chat = self.top is self and not self.wiring.run_id
        sources = self._staleness.digests() if is_chat else {}
        texts = (self.instructions.soul() if self.top is self else "", self.instructions.standing())
        system = system_prompt(self.wiring.workspace, self.role, *texts)
        specs = well_formed([gated.tool.spec() for gated in self._tools.values()])
        return Context(self._masked(Opening(system, specs, self._cwd, sources)))

    def staleness(self) -> str:
        """What a new session would be told differently, such as "SOUL.md, memory", or nothing."""
        return ", ".join(self._staleness.changes(self.context))

    async def turn(
        self, prompt: Prompt, pending: Callable[[], Sequence[Prompt]] = tuple
    ) -> Stopped:
        """Cancel it to interrupt. However it ends, what is saved is a valid conversation."""
        self.settle()  # The last one may have ended in a crash.
        self._recall(prompt.typed)
        self.add(prompt)
        self._may_compact_early, self._ending, self.failure = True, False, None
        self.wiring.recorder.prime(
            self.alert, lambda: self.wiring.connection.warm_up(self.log.model)
        )
        try:
            return await self._recovering(prompt, pending)
        except ProviderError as error:
            self.failure = error
            return Stopped("failed", str(error))
        finally:
            self.settle()

    def end_turn(self) -> None:
        """For a tool: once this reply's calls are answered, the model is not asked again."""
        self._ending = True

    async def compact(self, focus: str = "", ongoing: Prompt | None = None) -> None:
        focus = self.wiring.masker.mask(focus)  # It is sent, and is in no entry.
        self.emit(Waiting("Compacting the conversation"))
        ongoing = self.reminder() if self.reminder else ongoing
        self.record(
            await compact(self.context, self.log, self.checklist, self._send, focus, ongoing)
        )

    def record(self, entry: Entry) -> None:
        """Mask an entry and save it, and only then show it."""
        self._keep(self._masked(entry))

    def _masked(self, entry: E) -> E:
        return masked_entry(self.wiring.masker, entry)

    def _keep(self, entry: Entry) -> None:
        self.context.note(entry)
        self._repetition.note(entry)
        if isinstance(entry, Message):
            self.seen.follow(entry)
        elif isinstance(entry, Compacted | Rewound):
            self.seen.forget()
        if isinstance(entry, Steps):
            self.checklist = entry.checklist
        was_saved = not self.log.unsaved
        try:
            self.log.append([entry] if self.log.length else [self.context.opening, entry])
        except NotSaved as error:
            if was_saved:
                self.alert(f"{error} It stays in memory, and neo keeps trying.")
        self.emit(Recorded(self.log.length - 1, entry))

    def save(self) -> bool:
        """Try again to save what is only in memory. Return whether everything is saved."""
        if self.log.unsaved:
            with suppress(NotSaved):
                self.log.append([])
        return not self.log.unsaved

    def settle(self) -> None:
        """Keep the words that the person saw, and answer each call that was cut short."""
        text, self._streamed = "".join(self._streamed), []
        if text.strip():
            self.add(Reply([text_block(text)], self.log.model, "interrupted"))
        for result in self.context.history.missing_results:
            self.add(result)

    def rewind(self, rewound: Rewound) -> None:
        self.record(rewound)
        self.context = Context.rebuild(self.log)
        for each in self.log.read(rewound.to, kinds=[Restored]):
            # The model still remembers making those edits, so it must know what became of them.
            if isinstance(each.entry, Restored) and any(p < rewound.to for p in each.entry.edits):
                self.record(Told(each.entry.for_model))
        if (checklist := _checklist_in(live_entries(self.log, [Steps]))) != self.checklist:
            self.record(Steps(checklist))

    def alert(self, text: str) -> None:
        self.top.emit(Alert(text))

    def charge(self, cost: float | None) -> None:
        for session in {self, self.top}:
            session.log.spend = session.log.spend.plus(cost)

    def child(self, role: Role, emit: Callable[[SessionEvent], None]) -> "Session":
        place, model = self.wiring.config.place, role.model or self.log.model
        log = Log(self.wiring.db, place, model, "subagent", parent=self.log.id)
        access = Access.READ if role.read_only else Access.WRITE
        return Session(self.wiring, log, emit, lambda: self.grant().narrowed(access), role, self)

    def close(self) -> None:
        try:
            if self.log.unsaved:
                self.log.append([])
        except NotSaved as error:
            self.alert(str(error))
        self.log.close()

    @cached_property
    def _tools(self) -> dict[str, Gated]:
        return {tool.name: Gated(tool, self) for tool in tools_of(self)}

    def _recall(self, message: str) -> None:
        """A subagent is told all that it needs by its parent."""
        if self.top is not self or self.log.read(kinds=[Reply, Recalled], last=1):
            return
        db = self.wiring.db
        if notes := recall(db, Reach.of(db, self.wiring.config.place), message):
            self.record(Recalled(framed(notes), {note.id: note.updated_at for note in notes}))

    async def _recovering(self, prompt: Prompt, pending: Callable[[], Sequence[Prompt]]) -> Stopped:
        compactions = 0
        while True:
            try:
                return await self._run(pending)
            except ContentRejected as error:
                if not self.context.history.forget(error.what):
                    raise
                self.record(Dropped(error.what))
            except NearlyFull:
                try:
                    await self.compact(ongoing=prompt)
                    self._may_compact_early = not self._is_nearly_full()
                except ProviderError as error:
                    self._may_compact_early = False
                    self.alert(f"Could not compact, so the history is as it was. {error}")
            except ContextOverflow as error:
                compactions = 1 if self.context.replies else compactions + 1
                oversized = self._oversized_message()
                if compactions <= MOST_COMPACTIONS and not oversized:
                    await self.compact(ongoing=prompt)
                    continue
                reason = self._what_fills_it()
                if oversized and not self.role:  # Or the next message would overflow too.
                    self.rewind(oversized)
                raise ProviderError(reason) from error

    async def _run(self, pending: Callable[[], Sequence[Prompt]]) -> Stopped:
        if self.context.cwd != self._cwd:
            self.record(Moved(self._cwd))
        opening, provider = self.context.opening, Metered(self, self._admit)
        agent = Agent(
            provider,
            opening.system,
            opening.tools,
            self._tools,
            pending,
            self.wiring.retry,
            self._masked,
        )
        async with aclosing(agent.run(self.context.history)) as events:
            async for event in events:
                if isinstance(event, Stopped):
                    return event
                self._hear(event)
                if self._ending and not self.context.history.missing_results:
                    return Stopped("completed")
        raise AssertionError("the loop always ends with Stopped")

    def _hear(self, event: Event) -> None:
        if isinstance(event, TextDelta):
            self._streamed.append(event.text)
        elif isinstance(event, Reply | Retrying):
            self._streamed.clear()
        if isinstance(event, Prompt | Reply | ToolResult):
            self._keep(event)  # The loop has masked it.
        elif not isinstance(event, Stopped):
            self.emit(event)

    async def _send(self, request: Request) -> Reply:
        """One request outside the loop."""
        reply = Reply([])
        async for event in self.wiring.retry.stream(Metered(self), request):
            if isinstance(event, Reply):
                reply = event
            elif isinstance(event, Retrying):
                self.emit(event)
        return reply

    def _admit(self) -> None:
        self._repetition.check()
        is_due = self._may_compact_early and self.context.replies and self._is_nearly_full()
        if is_due and not self._oversized_message():
            raise NearlyFull

    def _oversized_message(self) -> Rewound | None:
        """Return the rewind that takes back an unanswered message too large for a summary to help.

        A compaction carries the message over whole, so it frees only the rest of the history.
        """
        *earlier, latest = self.log.read(kinds=[Prompt, Reply], last=2)
        if not isinstance(prompt := latest.entry, Prompt):
            return None
        window = self.wiring.connection.window(model_of(self)) or math.inf
        room = min(window, self.context.tokens * MOST_OF_THE_CONTEXT)
        if earlier and estimate_tokens(prompt.content) < room:
            return None
        return Rewound(latest.position, prompt.typed)

    def _is_nearly_full(self) -> bool:
        window = self.wiring.connection.window(model_of(self))
        return window is not None and self.context.tokens > window * COMPACT_AT

    def _what_fills_it(self) -> str:
        parts = ", ".join(f"{part} {tokens(size)}" for part, size in self.context.breakdown()[:3])
        return f"This does not fit the model's window. In tokens, it holds {parts}. Send less."

    def add(self, message: Message) -> None:
        self.context.history.add(message := self._masked(message))
        self._keep(message)


def _checklist_in(entries: list[Entry]) -> Checklist:
    return next((each.checklist for each in entries[::-1] if isinstance(each, Steps)), Checklist())
