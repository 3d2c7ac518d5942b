"""One worker's stretch of a run: set up, converse, check, deliver, and save however it stops."""

import asyncio
import shlex
from collections.abc import Callable, Coroutine, Iterator
from contextlib import suppress
from typing import Any

import msgspec

from neo_tui.agent.messages import Reply, ToolCall
from neo_tui.config.errors import NeoError
from neo_tui.config.layers import Config
from neo_tui.config.wording import counted, duration, one_line
from neo_tui.journal import entries as journal
from neo_tui.providers import lazy_sdk
from neo_tui.runs.admission import POLL_SECONDS
from neo_tui.runs.brief import Brief, advance, read_brief, read_progress
from neo_tui.runs.clone import aside
from neo_tui.runs.clone.builds import record_builds, written_by
from neo_tui.runs.clone.clone import clear_locks
from neo_tui.runs.clone.create import create_clone
from neo_tui.runs.clone.removal import MOST_NAMED
from neo_tui.runs.clone.trees import listed
from neo_tui.runs.cluster.address import require_ray
from neo_tui.runs.commands import run_command
from neo_tui.runs.conversation import Conversation
from neo_tui.runs.delivery import deliver, raise_findings, record_result, work_of
from neo_tui.runs.desk import Desk
from neo_tui.runs.proposal import accepted_setup
from neo_tui.runs.ran import Ran
from neo_tui.runs.records import Run, Status, find_run, remark, set_status, update, wanted_of
from neo_tui.runs.seal import resealed, setup_needs
from neo_tui.runs.site import Site
from neo_tui.runs.spawn import require_model
from neo_tui.safety.needs import Needs
from neo_tui.session.entries import Command
from neo_tui.session.log import read_entries
from neo_tui.session.questions import limit_question
from neo_tui.session.wiring import Wiring
from neo_tui.store.database import Database, transaction
from neo_tui.store.repositories import storable
from neo_tui.tools.workspace import WorkspaceLost

CHECK_ROUNDS = 3

Ending = tuple[Status, str | None]


def work_a_shift(db: Database, id: str) -> None:
    """Leaves the run in a status that needs no worker."""
    brief = resealed(read_brief(db, id))
    lazy_sdk.install()

    def work(site: Site) -> None:
        asyncio.run(Shift(brief, site).work())

    if brief.order.on == "cluster":
        require_ray()
        from neo_tui.runs.cluster.stay import Stay

        return Stay(db, brief, work).see_through()
    if (wanted := wanted_of(db, id)) and not brief.clone_folder.exists():
        with transaction(db):
            return set_status(db, id, wanted)
    remark(db, id, *create_clone(brief.start, brief.clone_folder, brief.settings.runs.copy))
    work(Site.here(brief))


class Shift:
    def __init__(self, brief: Brief, site: Site) -> None:
        self._brief, self._id, self._site = brief, brief.start.run_id, site
        config = Config(site.workspace.place, brief.settings, {}, {})
        self._wiring = Wiring(
            config, lambda q: self._desk.ask(q), run_id=self._id, workspace=site.workspace
        )
        self._wiring.shortcut, self._db = site.shortcut, self._wiring.db
        self._desk: Desk = Desk(self._db, self._id, self._wiring.standstill, self._save)
        self._conversation = Conversation(self._wiring, brief)

    async def work(self) -> None:
        try:
            await self._site.do(clear_locks)
            await self._site.do(aside.settle)  # A worker may have died during the checks.
            while not self._conclude(*await self._attempt()):
                advance(self._db, self._id, claim=None, feedback="Before you finish, read this.")
        finally:
            self._conversation.session.close()
            await self._wiring.close()

    @property
    def _run(self) -> Run:
        return find_run(self._db, self._id)

    async def _attempt(self) -> Ending:
        following, error = asyncio.create_task(self._site.follow()), None
        try:
            if await _unless(lambda: wanted_of(self._db, self._id), self._within_time):
                return "completed", None
        except NeoError as failure:
            error = str(failure)
        finally:
            following.cancel()
            await self._desk.close()
            with suppress(WorkspaceLost):  # Work that is done stays done. A save will find it out.
                await self._wiring.workspace.stop_jobs()
        await self._save(True)
        return wanted_of(self._db, self._id) or "failed", error

    def _conclude(self, status: Status, error: str | None) -> bool:
        """In one transaction with a look for nudges, so that none is accepted and then dropped."""
        with transaction(self._db):
            if status == "completed":
                if self._conversation.due():
                    return False
                result = self._run.result or {}
                raise_findings(self._db, self._brief, result.get("findings", ()))
            set_status(self._db, self._id, status, error)
        return True

    async def _within_time(self) -> None:
        def limit() -> float:
            return read_progress(self._db, self._id).minutes * 60

        await self._desk.settled()
        while not await _unless(lambda: self._run.seconds > limit(), self._carry_out):
            more = self._brief.settings.runs.max_minutes
            reason = f"It has worked for its {duration(limit())} (`runs.max_minutes`)."
            offer = limit_question("Work on?", f"Give it {duration(more * 60)} more", reason)
            if await self._desk.ask(offer) != 0:
                raise NeoError(reason)
            advance(self._db, self._id, minutes=self._run.seconds / 60 + more)

    async def _carry_out(self) -> None:
        if self._brief.order.command:
            return await self._do_command()
        require_model(self._brief.settings, self._brief.role.model)
        await self._set_up()
        self._hold_to_budget()
        while not await self._stands(
            read_progress(self._db, self._id).claim or await self._conversation.until_claim()
        ):
            pass
        remark(self._db, self._id, await asyncio.to_thread(deliver, self._brief, self._run))
        record_result(self._db, self._id, self._run.result or {})

    async def _do_command(self) -> None:
        """A pipeline's step with no model. Whatever its status, it is the pipeline's to judge."""
        await self._set_up()
        if not (claim := read_progress(self._db, self._id).claim):
            order = self._brief.order
            async with self._site.making("command"):
                ran = await self._command("command", order.command, order.env)
            advance(self._db, self._id, claim=(claim := ran.as_result()))
        message = self._run.title if claim["exit_status"] == 0 else None
        remark(self._db, self._id, *await self._site.save(message))
        await self._name_what_stays()
        record_result(
            self._db, self._id, claim | await asyncio.to_thread(work_of, self._brief.start)
        )

    async def _set_up(self) -> None:
        order = self._brief.order
        # A setup would run a stranger's code, which an agent that only reads has no need of.
        is_spared = order.sealed and self._brief.role.read_only and not order.command
        if is_spared or read_progress(self._db, self._id).is_set_up:
            return
        if (ran := await self._run_setup()) and ran.status != 0:
            raise NeoError(f"The setup failed, so the agent was not started. {ran.failure}")
        advance(self._db, self._id, is_set_up=True)

    async def _run_setup(self) -> Ran | None:
        workspace = self._wiring.workspace
        setup = self._brief.settings.runs.setup or accepted_setup(self._db, self._run.repository_id)
        if not setup:
            return None
        if workspace.cwd != workspace.root:
            setup = f"cd {shlex.quote(str(workspace.root))}\n{setup}"
        async with self._site.making("setup"):
            return await self._command("setup", setup)

    def _hold_to_budget(self) -> None:
        budget = self._wiring.budget
        with transaction(self._db):
            self._wiring.ledger.standing()  # It charges what a killed worker had reserved.
        budget.spent_usd = self._run.cost_usd
        budget.cap_usd = read_progress(self._db, self._id).budget_usd
        budget.needs_prices = self._brief.order.budget_usd is not None
        budget.on_raise = lambda usd: advance(self._db, self._id, budget_usd=usd)

    async def _stands(self, claim: dict[str, Any]) -> bool:
        """False sends the agent back to work. Raises `NeoError` if the run has failed."""
        await self._wiring.workspace.stop_jobs()
        remark(self._db, self._id, *await self._site.save(self._run.title))
        await self._record_builds()
        session, gave_up = (
            self._conversation.session,
            claim.get("status", "completed") != "completed",
        )
        checks, hidden = ([], []) if gave_up else await self._check()
        if not (failed := [ran for ran in checks if ran.status != 0]):
            await self._name_what_stays()
        for ran in checks:
            session.record(Command(ran.command, ran.output, ran.status))
        evidence = await asyncio.to_thread(work_of, self._brief.start) | {
            "checks": [ran._asdict() for ran in checks],
            "steps": msgspec.to_builtins(session.checklist.steps),
        }
        record_result(self._db, self._id, claim | evidence)
        if gave_up:
            advance(self._db, self._id, claim=None, feedback="The user wants you to go on.")
            verb = "needs a person" if claim["status"] == "escalated" else "gave up"
            raise NeoError(f"The agent {verb}: {one_line(claim['summary'], 500)}")
        if not failed:
            return True
        failures = "\n\n".join(ran.failure for ran in failed)
        feedback = f"neo ran the checks. Mend the cause, then call `finish` again.\n\n{failures}"
        if hidden:
            feedback += (
                f"\n\nThey ran without these, which are in no commit: {listed(hidden, MOST_NAMED)}."
                " If any is a part of your work, commit it, with `git add -f` if git ignores it."
                " Never commit dependencies or build output: if a check needs those, escalate,"
                " since the user's `runs.setup` or the check itself has to make them."
            )
        rounds = read_progress(self._db, self._id).failed_rounds + 1
        advance(self._db, self._id, claim=None, feedback=feedback, failed_rounds=rounds)
        if rounds % CHECK_ROUNDS == 0:  # So a run that is resumed gets as many again.
            names = ", ".join(f"`{ran.command}`" for ran in failed)
            raise NeoError(f"The checks failed {counted(rounds, 'time')}: {names}.")
        return False

    async def _check(self) -> tuple[list[Ran], list[str]]:
        """Run the checks on what a merge would bring. Also return the files hidden from them."""
        site, commands = self._site, self._brief.order.checks
        if self._brief.role.read_only or not commands:
            return [await self._command("check", each) for each in commands], []
        try:
            hidden = await site.do(aside.set_aside, await asyncio.to_thread(self._brief.start.tip))
            if hidden.needs_setup:
                await self._run_setup()
            await site.do(aside.begin, "checks")
            checks = [await self._command("check", each) for each in commands]
        finally:
            await site.do(aside.settle)
        if all(ran.status == 0 for ran in checks):
            # One may have passed only on what another did to a tracked file.
            remark(self._db, self._id, *await site.save("Keep what the checks changed"))
        return checks, hidden.names

    async def _record_builds(self) -> None:
        if self._brief.role.read_only:
            return
        written = written_by(_calls_of(self._db, self._id), self._wiring.workspace.cwd)
        if folders := await self._site.do(record_builds, written):
            remark(self._db, self._id, f"Not committed, as it is build output: {listed(folders)}.")

    async def _name_what_stays(self) -> None:
        """A pipeline's report repeats it, since that is the one that the user reads."""
        if note := await self._site.left_in_clone():
            remark(self._db, self._id, note)
            if parent := self._brief.order.parent_id:
                remark(self._db, parent, f"Step {self._id}: {note}")

    async def _command(self, purpose: str, command: str, env: dict[str, str] | None = None) -> Ran:
        step, shown = self._run.step, one_line(storable(command), 60)
        update(self._db, self._id, step=f"{purpose.capitalize()}: {shown}")
        yolo = self._brief.order.yolo
        needs = setup_needs(self._brief) if purpose == "setup" else Needs()
        try:
            ran = await run_command(self._wiring, self._desk, command, yolo, env, needs)
        finally:
            update(self._db, self._id, step=step)
        type = f"run.{purpose}{'' if ran.status == 0 else '.failed'}"
        journal.note(self._db, self._run.origin, type, ran.command, output=ran.output)
        return ran

    async def _save(self, leftovers: bool) -> None:
        """A clone that cannot be saved is kept, and is no reason not to stop."""
        started = leftovers and self._run.session_id  # Half a setup is not the agent's work.
        try:
            notes = await self._site.save(f"Unfinished: {self._run.title}" if started else None)
            remark(self._db, self._id, *notes)
            if started:
                await self._record_builds()
                await self._name_what_stays()
        except NeoError as error:
            remark(self._db, self._id, f"Some work is only in the clone: {error}")


def _calls_of(db: Database, id: str) -> Iterator[ToolCall]:
    """Yield the tool calls of all of a run's contexts, and of their subagents."""
    sessions = db.execute(
        "WITH own AS (SELECT session_id FROM journal WHERE run_id = ?)"
        " SELECT id FROM sessions WHERE id IN own OR parent_id IN own",
        (id,),
    )
    for (session,) in sessions.fetchall():
        for each in read_entries(db, session, kinds=[Reply]):
            assert isinstance(each.entry, Reply)
            yield from each.entry.calls


async def _unless(
    stop: Callable[[], object], work: Callable[[], Coroutine[Any, Any, None]]
) -> bool:
    """Whether the work came to its end before `stop` held."""
    if stop():
        return False
    task = asyncio.create_task(work())
    try:
        while not (task.done() or stop()):
            await asyncio.wait([task], timeout=POLL_SECONDS)
    finally:
        task.cancel()
        await asyncio.wait([task])
    if not task.cancelled():
        task.result()
    return not task.cancelled()
