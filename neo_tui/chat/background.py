"""A chat's dealings with background runs: it starts them, keeps an eye on them, and is told."""

import asyncio
import json
import math
from typing import TYPE_CHECKING, Literal

from msgspec.structs import replace

from neo_tui.chat.events import Info, RunEnded, RunLine
from neo_tui.config.errors import NeoError, UsageError
from neo_tui.config.paths import Place
from neo_tui.config.wording import duration, fenced, literal, one_line
from neo_tui.journal.decisions import Decision
from neo_tui.runs import control, inbox
from neo_tui.runs.order import Order
from neo_tui.runs.pipeline.definition import Blueprint
from neo_tui.runs.pipeline.library import Library
from neo_tui.runs.records import LIVE, Run, find_run, list_runs, mark_reported, run_json, unreported
from neo_tui.runs.report import report_of
from neo_tui.safety.trust import is_trusted, listed, trust
from neo_tui.session.catalog import title_from
from neo_tui.session.entries import Told
from neo_tui.session.questions import Asker, Question
from neo_tui.store.repositories import place_named
from neo_tui.store.threads import off_loop

if TYPE_CHECKING:
    from neo_tui.chat.chat import Chat

BUSY_SECONDS, QUIET_SECONDS = 0.5, 2.0  # between looks, with and without a live run
LATEST = 5
MOST_LISTED = 20


class Background:
    def __init__(self, chat: "Chat") -> None:
        self.runs: tuple[RunLine, ...] = ()
        self.decisions = 0
        self._chat = chat
        self._announced: set[object] = set()

    @property
    def interval(self) -> float:
        return BUSY_SECONDS if any(run.status in LIVE for run in self.runs) else QUIET_SECONDS

    def look(self) -> None:
        chat, db = self._chat, self._chat.wiring.db
        latest = list_runs(db, chat.place, last=LATEST)
        runs = {run.id: run for run in (*latest, *list_runs(db, chat.place, LIVE))}.values()
        self.runs, self.decisions = tuple(map(line_of, runs)), len(inbox.pending(db))
        ended = unreported(db, chat.session.log.id)
        stuck = (
            r
            for r in runs
            if r.chat_id == chat.session.log.id and r.status in ("waiting", "interrupted")
        )
        for run in (*ended, *stuck):
            if (moment := (run.id, run.status, run.worked)) not in self._announced:
                self._announced.add(moment)
                state = "needs you (/inbox)" if run.status == "waiting" else run.status
                chat.emit(RunEnded(f"Run {run.id} {state}: {run.title}"))
        self.tell(ended)
        chat.publish()

    def tell(self, ended: list[Run]) -> None:
        """Between turns only, where it neither starts one nor breaks into one."""
        for run in () if self._chat.busy else ended:
            self._chat.session.record(Told(report_of(run)))
            mark_reported(self._chat.wiring.db, run.id)

    async def start(self, order: Order) -> str:
        return _started(await self.dispatch(order, self._chat.place))

    async def dispatch(self, order: Order, place: Place) -> Run:
        from neo_tui.runs.brief import read_brief
        from neo_tui.runs.dispatch import dispatch
        from neo_tui.runs.flags import overruled

        chat, log = self._chat, self._chat.session.log
        order = replace(order, model=log.model, yolo=chat.launch.yolo, chat_id=log.id)
        if (left := chat.wiring.budget.cap_usd - chat.wiring.budget.spent_usd) < math.inf:
            asked = math.inf if order.budget_usd is None else order.budget_usd
            order = replace(order, budget_usd=min(left, asked))  # The cap of `neo -p --budget`.
        run, notes = await off_loop(lambda db: dispatch(db, place, order))
        notes += overruled(order, read_brief(chat.wiring.db, run.id))
        log.title = log.title or title_from(f"/run {run.agent} {run.title}")
        chat.session.record(Told("\n\n".join([_started(run), *notes])))
        self.look()
        return run

    async def fix(self, message: str) -> str:
        """The fault may be in work that is not committed yet, so that goes along."""
        return await self.start(Order("fixer", message, with_changes=True))

    async def merge(self, id: str, how: Literal["commits", "squash", "apply"]) -> str:
        chat = self._chat
        chat.require_idle()
        merged = await off_loop(lambda db: control.merge(db, id, chat.place.root, how))
        chat.session.record(Told(f"Run {id}: {merged.summary}"))
        return merged.summary


async def run_command(chat: "Chat", arguments: str) -> None:
    from neo_tui.runs.dispatch import recent_conversation
    from neo_tui.runs.flags import parse_typed

    library = Library(place := chat.place, chat.wiring.roles)
    name, rest = [*arguments.split(maxsplit=1), "", ""][:2]
    if not name or name.startswith("-"):
        names = ", ".join([*library.roles.found, *library.names])
        raise UsageError(f"Type /run NAME [FLAGS] GOAL. The names are {names}.")
    order, repo, sync, as_json = parse_typed(name, rest)
    if repo:
        library = Library(place := place_named(chat.wiring.db, place.cwd, repo))
    if sync:
        chat.require_idle()
    if isinstance(found := library.startable(name), Blueprint):
        await _require_trust(chat, place, found)
        if found.main.prepare:  # That may wait on the network.
            chat.emit(Info(f"Preparing {found.name}…"))
    order = replace(order, context=recent_conversation(chat.session.log))
    run = await chat.background.dispatch(order, place)
    if sync:
        chat.work.occupy(lambda: _see_out(chat, run.id, as_json))
    elif as_json:
        chat.emit(_as_json(chat, run.id))
    elif not chat.asker:  # `neo -p` prints an answer, and no news.
        chat.emit(Info(_started(run)))


async def _require_trust(chat: "Chat", place: Place, pipeline: Blueprint) -> None:
    if is_trusted(place, needs := pipeline.needs_trust):
        return
    title, options = "Trust this repository's pipeline?", ("Not now", "Trust it until it changes")
    if await chat.confirm(Question(title, options, "\n".join(listed(needs)))) != 1:
        raise UsageError(f"{pipeline.name} was not started.")
    trust(place, needs)


async def _see_out(chat: "Chat", id: str, as_json: bool) -> None:
    """Wait for a run to stop. An interrupt ends the wait, and the run goes on."""
    while (run := find_run(chat.wiring.db, id)).status in LIVE:
        await asyncio.sleep(BUSY_SECONDS)
    if as_json:
        chat.emit(_as_json(chat, id))
    elif not chat.asker:  # With a person there, the report joins the chat as any run's does.
        chat.emit(Info(report_of(run)))
    if run.status != "completed":
        raise NeoError(f"Run {id} is {run.status}.")


def _as_json(chat: "Chat", id: str) -> Info:
    text = json.dumps(run_json(chat.wiring.db, id))
    return Info(fenced(text, "json") if chat.asker else text)


def _started(run: Run) -> str:
    return f"Started run {run.id} ({run.agent}): {run.title}"


async def runs_command(chat: "Chat", _: str) -> None:
    runs = list_runs(chat.wiring.db, chat.place, last=MOST_LISTED)
    rows = [
        f"- {run.id} {run.agent}, {literal(run.title)}: {literal(state_of(run))}" for run in runs
    ]
    chat.emit(Info("\n".join(rows) or "No runs here. Start one with `/run developer TEXT`."))


async def inbox_command(chat: "Chat", _: str) -> None:
    """It takes no turn, so it can be answered while one is under way."""
    if not (pending := inbox.pending(chat.wiring.db)):
        return chat.emit(Info("Nothing needs you."))
    for decision in pending:
        notes = await put_decision(decision, chat.ask)
        if notes is None:
            break
        if notes:
            chat.emit(Info(literal(" ".join(notes))))
        chat.background.look()


async def put_decision(decision: Decision, ask: Asker) -> list[str] | None:
    """What the answer has started. Nothing at all if the person has gone on to something else."""
    labels = [
        f"{each.label}: {each.description}" if each.description else each.label
        for each in decision.options
    ]
    asker = f"Run {decision.run_id} asks: " if decision.run_id else ""
    options, words = (*labels, "Not now"), decision.takes_words
    answer = await ask(
        Question(asker + decision.question, options, decision.context, takes_words=words)
    )
    if answer == len(labels):
        return []
    if isinstance(answer, str) and not (words and answer):
        return None
    given = decision.options[answer].key if isinstance(answer, int) else answer
    return (await off_loop(lambda db: inbox.answer(db, decision.id, given))).notes


def line_of(run: Run) -> RunLine:
    return RunLine(run.id, run.agent, run.title, run.status, run.step.partition(" ")[0])


def state_of(run: Run) -> str:
    parts = [run.status, run.step, duration(run.seconds), run.cost, one_line(run.error or "", 120)]
    return " · ".join(filter(None, parts))
