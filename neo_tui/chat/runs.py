"""Start and poll a chat's background runs, report their results, and ask their decisions."""

import asyncio
import json
import math
from typing import TYPE_CHECKING, Literal

from msgspec.structs import replace

from neo_tui.chat.events import CommandReply, RunEnded, RunLine
from neo_tui.config.errors import NeoError, UsageError
from neo_tui.config.format import code_fence, escape_markdown, format_duration, one_line
from neo_tui.config.paths import Project
from neo_tui.journal.decisions import Decision
from neo_tui.runs import control, inbox
from neo_tui.runs.order import Order
from neo_tui.runs.pipeline.definition import ResolvedPipeline
from neo_tui.runs.pipeline.registry import PipelineRegistry
from neo_tui.runs.report import report_of
from neo_tui.runs.store import (
    LIVE,
    Run,
    find_run,
    list_runs,
    list_unreported_runs,
    mark_reported,
    read_run_json,
)
from neo_tui.safety.trust import format_trust_lines, is_trusted, save_trust
from neo_tui.session.catalog import make_title
from neo_tui.session.entries import ModelNotification
from neo_tui.session.questions import Asker, Question
from neo_tui.store.database import run_in_db_thread
from neo_tui.store.repositories import find_project

if TYPE_CHECKING:
    from neo_tui.chat.chat import Chat

ACTIVE_POLL_SECONDS, IDLE_POLL_SECONDS = 0.5, 2.0  # between polls, with and without a live run
RECENT_RUNS = 5
MAX_LISTED_RUNS = 20


class ChatRuns:
    def __init__(self, chat: "Chat") -> None:
        self.runs: tuple[RunLine, ...] = ()
        self.decisions = 0
        self._chat = chat
        self._announced: set[object] = set()

    @property
    def poll_interval(self) -> float:
        return (
            ACTIVE_POLL_SECONDS
            if any(run.status in LIVE for run in self.runs)
            else IDLE_POLL_SECONDS
        )

    def poll(self) -> None:
        chat, db = self._chat, self._chat.runtime.db
        latest = list_runs(db, chat.project, last=RECENT_RUNS)
        runs = {run.id: run for run in (*latest, *list_runs(db, chat.project, LIVE))}.values()
        self.runs, self.decisions = tuple(map(to_run_line, runs)), len(inbox.list_pending(db))
        ended = list_unreported_runs(db, chat.session.log.id)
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
        self.report_ended(ended)
        chat.publish_status()

    def report_ended(self, ended: list[Run]) -> None:
        """Add the reports of ended runs to the session, unless a turn is under way.

        A report neither starts a turn nor interrupts one.
        """
        for run in () if self._chat.busy else ended:
            self._chat.session.record(ModelNotification(report_of(run)))
            mark_reported(self._chat.runtime.db, run.id)

    async def start(self, order: Order) -> str:
        return _format_started(await self.dispatch(order, self._chat.project))

    async def dispatch(self, order: Order, project: Project) -> Run:
        from neo_tui.runs.dispatch import dispatch
        from neo_tui.runs.flags import list_ignored_options
        from neo_tui.runs.spec import read_spec

        chat, log = self._chat, self._chat.session.log
        order = replace(order, model=log.model, yolo=chat.launch.yolo, chat_id=log.id)
        if (left := chat.runtime.budget.cap_usd - chat.runtime.budget.spent_usd) < math.inf:
            asked = math.inf if order.budget_usd is None else order.budget_usd
            order = replace(order, budget_usd=min(left, asked))  # The cap of `neo -p --budget`.
        run, notes = await run_in_db_thread(lambda db: dispatch(db, project, order))
        notes += list_ignored_options(order, read_spec(chat.runtime.db, run.id))
        log.title = log.title or make_title(f"/run {run.agent} {run.title}")
        chat.session.record(ModelNotification("\n\n".join([_format_started(run), *notes])))
        self.poll()
        return run

    async def fix(self, message: str) -> str:
        """Start a fixer run, with the uncommitted changes, since the fault may be in them."""
        return await self.start(Order("fixer", message, with_changes=True))

    async def merge(self, id: str, how: Literal["commits", "squash", "apply"]) -> str:
        chat = self._chat
        chat.require_idle()
        merged = await run_in_db_thread(lambda db: control.merge(db, id, chat.project.root, how))
        chat.session.record(ModelNotification(f"Run {id}: {merged.summary}"))
        return merged.summary


async def run_command(chat: "Chat", arguments: str) -> None:
    from neo_tui.runs.dispatch import format_recent_conversation
    from neo_tui.runs.flags import parse_run_command

    registry = PipelineRegistry(project := chat.project, chat.runtime.roles)
    name, rest = [*arguments.split(maxsplit=1), "", ""][:2]
    if not name or name.startswith("-"):
        names = ", ".join([*registry.roles.found, *registry.names])
        raise UsageError(f"Type /run NAME [FLAGS] GOAL. The names are {names}.")
    order, repo, sync, as_json = parse_run_command(name, rest)
    if repo:
        registry = PipelineRegistry(project := find_project(chat.runtime.db, project.cwd, repo))
    if sync:
        chat.require_idle()
    if isinstance(found := registry.find_agent_or_pipeline(name), ResolvedPipeline):
        await _require_trust(chat, project, found)
        if found.main.prepare:  # That may wait on the network.
            chat.emit(CommandReply(f"Preparing {found.name}…"))
    order = replace(order, context=format_recent_conversation(chat.session.log))
    run = await chat.background.dispatch(order, project)
    if sync:
        chat.queue.start(lambda: _wait_for_run(chat, run.id, as_json))
    elif as_json:
        chat.emit(_run_json_info(chat, run.id))
    elif not chat.asker:  # `neo -p` prints replies, but not notifications.
        chat.emit(CommandReply(_format_started(run)))


async def _require_trust(chat: "Chat", project: Project, pipeline: ResolvedPipeline) -> None:
    if is_trusted(project, needs := pipeline.needs_trust):
        return
    title, options = "Trust this repository's pipeline?", ("Not now", "Trust it until it changes")
    if await chat.confirm(Question(title, options, "\n".join(format_trust_lines(needs)))) != 1:
        raise UsageError(f"{pipeline.name} was not started.")
    save_trust(project, needs)


async def _wait_for_run(chat: "Chat", id: str, as_json: bool) -> None:
    """Wait for a run to stop. An interrupt ends the wait, and the run goes on."""
    while (run := find_run(chat.runtime.db, id)).status in LIVE:
        await asyncio.sleep(ACTIVE_POLL_SECONDS)
    if as_json:
        chat.emit(_run_json_info(chat, id))
    elif not chat.asker:  # With a person there, the report joins the chat as any run's does.
        chat.emit(CommandReply(report_of(run)))
    if run.status != "completed":
        raise NeoError(f"Run {id} is {run.status}.")


def _run_json_info(chat: "Chat", id: str) -> CommandReply:
    text = json.dumps(read_run_json(chat.runtime.db, id))
    return CommandReply(code_fence(text, "json") if chat.asker else text)


def _format_started(run: Run) -> str:
    return f"Started run {run.id} ({run.agent}): {run.title}"


async def runs_command(chat: "Chat", _: str) -> None:
    runs = list_runs(chat.runtime.db, chat.project, last=MAX_LISTED_RUNS)
    rows = [
        f"- {run.id} {run.agent}, {escape_markdown(run.title)}: "
        f"{escape_markdown(format_run_state(run))}"
        for run in runs
    ]
    chat.emit(
        CommandReply("\n".join(rows) or "No runs here. Start one with `/run developer TEXT`.")
    )


async def inbox_command(chat: "Chat", _: str) -> None:
    """Ask each pending decision. This takes no turn, so it works while one is under way."""
    if not (pending := inbox.list_pending(chat.runtime.db)):
        return chat.emit(CommandReply("Nothing needs you."))
    for decision in pending:
        notes = await ask_decision(decision, chat.ask)
        if notes is None:
            break
        if notes:
            chat.emit(CommandReply(escape_markdown(" ".join(notes))))
        chat.background.poll()


async def ask_decision(decision: Decision, ask: Asker) -> list[str] | None:
    """Ask a decision, save the answer, and return notes on what the answer has started.

    Return None if the user has gone on to something else instead of answering.
    """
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
    return (await run_in_db_thread(lambda db: inbox.answer(db, decision.id, given))).notes


def to_run_line(run: Run) -> RunLine:
    return RunLine(run.id, run.agent, run.title, run.status, run.step.partition(" ")[0])


def format_run_state(run: Run) -> str:
    parts = [
        run.status,
        run.step,
        format_duration(run.seconds),
        run.cost,
        one_line(run.error or "", 120),
    ]
    return " · ".join(filter(None, parts))
