"""Follow a supervisor from outside its process: its conversation, and what its duties do."""

import time
from collections.abc import Callable
from contextlib import suppress
from itertools import chain, takewhile

from neo_tui.chat.events import ChatEvent, Info, Status
from neo_tui.chat.feed import Feed
from neo_tui.chat.launch import Launch
from neo_tui.chat.router import is_for_neo, slash_command
from neo_tui.config.errors import UsageError
from neo_tui.config.wording import moment_of
from neo_tui.journal.decisions import Decision, list_decisions
from neo_tui.journal.entries import Logged
from neo_tui.session.entries import Receipt
from neo_tui.session.questions import Asker
from neo_tui.store.locks import Held
from neo_tui.store.threads import off_loop
from neo_tui.supervisor import mail, process
from neo_tui.supervisor.activity import SAID, read_activity, sentence_of
from neo_tui.supervisor.briefing import DAY, briefing
from neo_tui.supervisor.names import DEFAULT
from neo_tui.supervisor.overview import Overview, overview_of
from neo_tui.supervisor.pulse import newest_entry
from neo_tui.supervisor.records import find_supervisor
from neo_tui.supervisor.requests import unsettled

COMMANDS = {
    "briefing": "Say what happened in the last day",
    "inbox": "Go through all that needs you",
    "start": "Start the supervisor",
    "stop": "Stop the supervisor. Its runs go on",
}
EARLIER = 5  # lines of activity that it opens with
MOST_AT_ONCE = 100
STALE_SECONDS = 5.0  # A death, an expiry and the passing of time write no entry.
_IN_TRANSCRIPT = (mail.MESSAGE, mail.INTERRUPT, SAID, "decision.raised", mail.ANSWERED)
_WARNINGS = ("fault", "failed", "capped", "alert")


class Standing(Status, frozen=True):
    overview: Overview | None = None
    looked_at: float = 0


class Aside(Info, frozen=True):
    """A line of activity that is no part of the conversation."""

    warning: bool = False


class SupervisorFeed(Feed):
    def __init__(
        self, launch: Launch, name: str, emit: Callable[[ChatEvent], None], asker: Asker
    ) -> None:
        self._name, self._shown, self._reason = name, 0, ""
        self._last_look: object = None
        self._pending: list[Decision] = []
        self._own, self._invited = set[str](), set[str]()
        super().__init__(launch, emit, asker)

    async def submit(self, typed: str) -> None:
        command, place = slash_command(typed), self._launch.config.place
        match command.name if command else None:
            case "briefing":
                now = time.time()
                self._emit(Info(briefing(self._db, now - DAY, now).markdown))
            case "inbox":
                self._open_inbox()
            case "start":
                await self._start()
            case "stop":
                await off_loop(lambda db: process.stop(db, self._name))
            case None if not is_for_neo(typed):
                mail.tell(self._db, self._name, place, typed)
                await self._start()
            case _:
                known = ", ".join(f"/{name}" for name in COMMANDS)
                raise UsageError(f"That belongs in a chat's tab. This one takes words, or {known}.")
        self._look()

    def interrupt(self) -> None:
        self._invited.clear()
        if self._status.busy_since:
            mail.interrupt(self._db, self._name)

    async def _start(self) -> None:
        place, model = self._launch.config.place, self._launch.flags.get("model")
        if not find_supervisor(self._db, self._name).is_running:
            with suppress(Held):
                await off_loop(lambda db: process.start(db, self._name, place, model))

    def _open_inbox(self) -> None:
        self._invited = {each.id for each in list_decisions(self._db, pending=True)}
        self._asking = {id: task for id, task in self._asking.items() if not task.done()}
        if not self._invited:
            self._emit(Aside("Nothing needs you."))

    def _look(self) -> None:
        it = find_supervisor(self._db, self._name)
        if it.session_id:
            if not self._session_id and self._last_look:  # It has just begun, below the welcome.
                self._session_id = it.session_id
            for each in self._read_on(it.session_id):
                self._reason = each.entry.reason if isinstance(each.entry, Receipt) else ""
        look = (it, it.is_running, newest_entry(self._db), time.time() // STALE_SECONDS)
        if look != self._last_look:
            self._show_activity(is_first=not self._last_look)
            self._last_look, overview = look, overview_of(self._db, it)
            self._own = self._own_decisions(overview)
            self._pending = overview.decisions
            self._publish(self._standing(overview))
        self._ask([each for each in self._pending if each.id in self._own | self._invited])

    def _own_decisions(self, overview: Overview) -> set[str]:
        """They are put unasked. The rest of the inbox waits for /inbox."""
        held_up = (list_decisions(self._db, run.id, pending=True) for run in overview.runs)
        asked = (each.decision for each in unsettled(self._db, self._name))
        return {each.id for each in chain(asked, *held_up)}

    def _show_activity(self, is_first: bool) -> None:
        entries = read_activity(self._db, self._name, after=self._shown, last=MOST_AT_ONCE)
        self._shown = entries[-1].id if entries else self._shown
        if is_first:  # Only what came after the conversation's end belongs below it.
            since = takewhile(lambda entry: entry.type != SAID, reversed(entries))
            entries = list(filter(self._is_aside, since))[:EARLIER][::-1]
        for entry in filter(self._is_aside, entries):
            if entry.type == "supervisor.briefing":
                self._emit(Info(entry.data["words"]))
            else:
                text = f"{moment_of(entry.at)}  {sentence_of(entry)}"
                self._emit(Aside(text, entry.type.endswith(_WARNINGS)))

    def _is_aside(self, entry: Logged) -> bool:
        in_receipt = bool(self._reason) and entry.text.endswith(self._reason)
        return not (entry.type in _IN_TRANSCRIPT or entry.data.get("chosen") or in_receipt)

    def _standing(self, overview: Overview) -> Standing:
        it, settings = overview.supervisor, self._launch.config.settings
        began = None
        if overview.state == "thinking" and it.thinking_since:
            began = self._status.busy_since or time.monotonic() - time.time() + it.thinking_since
        models = self._db.execute("SELECT model FROM sessions WHERE id = ?", (it.session_id,))
        (model,) = models.fetchone() or (settings.supervisor.model or settings.model,)
        return Standing(
            title="Supervisor" + f" {it.name}" * (it.name != DEFAULT),
            model=model,
            busy_since=began,
            label="Supervisor",
            activity="Thinking",
            waiting=tuple(overview.unread),
            decisions=len(overview.decisions),
            overview=overview,
            looked_at=time.time(),
        )
