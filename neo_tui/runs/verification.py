"""Verify an agent's result: save its work, run the checks on it, and record the evidence."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator

import msgspec

from neo_tui.agent.messages import Reply, ToolCall
from neo_tui.config.errors import NeoError
from neo_tui.config.format import one_line, pluralize
from neo_tui.journal import entries as journal
from neo_tui.runs.checkout import RunCheckout
from neo_tui.runs.clone import hidden_files
from neo_tui.runs.clone.builds import record_builds, written_by
from neo_tui.runs.clone.removal import MAX_NAMED_FILES
from neo_tui.runs.clone.trees import format_paths
from neo_tui.runs.commands import RunCommands
from neo_tui.runs.conversation import RunConversation
from neo_tui.runs.delivery import record_result, summarize_work
from neo_tui.runs.report import CommandOutcome
from neo_tui.runs.spec import RunSpec, read_progress, update_progress
from neo_tui.runs.store import (
    RunResult,
    add_run_notes,
    find_run,
)
from neo_tui.session.catalog import list_with_subagents
from neo_tui.session.entries import UserShellCommand
from neo_tui.session.store import read_entries
from neo_tui.store.database import Database

MAX_CHECK_ROUNDS = 3


class Verifier:
    def __init__(
        self,
        spec: RunSpec,
        checkout: RunCheckout,
        commands: RunCommands,
        conversation: RunConversation,
        db: Database,
        run_setup: Callable[[], Awaitable[object]],
    ) -> None:
        self._spec, self._id, self._checkout = spec, spec.start.run_id, checkout
        self._commands, self._conversation = commands, conversation
        self._db, self._run_setup = db, run_setup

    async def verify(self, claim: RunResult) -> bool:
        """Run the checks on the agent's result, and return whether they passed.

        False sends the agent back to work. Raises `NeoError` if the run has failed.
        """
        await self._checkout.workspace.stop_jobs()
        self._note(*await self._checkout.save(find_run(self._db, self._id).title))
        await self.record_builds()
        session = self._conversation.session
        gave_up = claim.get("status", "completed") != "completed"
        checks, hidden = ([], []) if gave_up else await self._run_checks()
        if not (failed := [ran for ran in checks if ran.status != 0]):
            await self.note_unsaved_work()
        for ran in checks:
            session.record(UserShellCommand(ran.command, ran.output, ran.status))
        evidence = await asyncio.to_thread(summarize_work, self._spec.start) | {
            "checks": [ran._asdict() for ran in checks],
            "steps": msgspec.to_builtins(session.checklist.steps),
        }
        record_result(self._db, self._id, claim | evidence)
        if gave_up:
            update_progress(self._db, self._id, claim=None, feedback="The user wants you to go on.")
            verb = "needs a person" if claim["status"] == "escalated" else "gave up"
            raise NeoError(f"The agent {verb}: {one_line(claim['summary'], 500)}")
        if not failed:
            return True
        failures = "\n\n".join(ran.failure for ran in failed)
        feedback = f"neo ran the checks. Fix the cause, then call `finish` again.\n\n{failures}"
        if hidden:
            shown = format_paths(hidden, MAX_NAMED_FILES)
            feedback += (
                f"\n\nThey ran without these, which are in no commit: {shown}."
                " If any is a part of your work, commit it, with `git add -f` if git ignores it."
                " Never commit dependencies or build output: if a check needs those, escalate,"
                " since the user's `runs.setup` or the check itself has to make them."
            )
        rounds = read_progress(self._db, self._id).failed_rounds + 1
        update_progress(self._db, self._id, claim=None, feedback=feedback, failed_rounds=rounds)
        if rounds % MAX_CHECK_ROUNDS == 0:  # So a run that is resumed gets as many again.
            names = ", ".join(f"`{ran.command}`" for ran in failed)
            raise NeoError(f"The checks failed {pluralize(rounds, 'time')}: {names}.")
        return False

    async def _run_checks(self) -> tuple[list[CommandOutcome], list[str]]:
        """Run the checks on what a merge would bring. Also return the files hidden from them."""
        checkout, commands = self._checkout, self._spec.order.checks
        if self._spec.role.read_only or not commands:
            return [await self._commands.run("check", each) for each in commands], []
        try:
            hidden = await checkout.call(
                hidden_files.hide_uncommitted, await asyncio.to_thread(self._spec.start.tip)
            )
            if hidden.needs_setup:
                await self._run_setup()
            await checkout.call(hidden_files.begin_tracking, "checks")
            checks = [await self._commands.run("check", each) for each in commands]
        finally:
            await checkout.call(hidden_files.restore_hidden)
        if all(ran.status == 0 for ran in checks):
            # One may have passed only on what another did to a tracked file.
            self._note(*await checkout.save("Keep what the checks changed"))
        return checks, hidden.names

    async def record_builds(self) -> None:
        if self._spec.role.read_only:
            return
        written = written_by(_list_tool_calls(self._db, self._id), self._checkout.workspace.cwd)
        if folders := await self._checkout.call(record_builds, written):
            self._note(f"Not committed, as it is build output: {format_paths(folders)}.")

    async def note_unsaved_work(self) -> None:
        """Note any work that only the clone holds.

        A step's note is also added to its pipeline, whose report the user reads.
        """
        if note := await self._checkout.describe_unsaved():
            self._note(note)
            if parent := self._spec.step.parent_id:
                add_run_notes(self._db, parent, f"Step {self._id}: {note}")

    def _note(self, *texts: str) -> None:
        add_run_notes(self._db, self._id, *texts)


def _list_tool_calls(db: Database, id: str) -> Iterator[ToolCall]:
    """Yield the tool calls of all of a run's contexts, and of their subagents."""
    for session in list_with_subagents(db, journal.list_run_sessions(db, id)):
        for each in read_entries(db, session, kinds=[Reply]):
            assert isinstance(each.entry, Reply)
            yield from each.entry.calls
