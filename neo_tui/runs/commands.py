"""Run the commands that neo itself gives in a run: its setup, its checks or a pipeline's step."""

from msgspec.structs import replace

from neo_tui.agent.messages import ToolCall, replace_surrogates
from neo_tui.config.format import one_line
from neo_tui.journal import entries as journal
from neo_tui.runs.questions import DecisionAsker
from neo_tui.runs.report import CommandOutcome, truncate_output
from neo_tui.runs.seal import setup_needs
from neo_tui.runs.spec import RunSpec
from neo_tui.runs.store import (
    find_run,
    update_run,
)
from neo_tui.safety.actions import CommandAction, Grant
from neo_tui.safety.needs import Needs
from neo_tui.session.approvals import CallRefused
from neo_tui.session.runtime import Runtime
from neo_tui.store.repositories import valid_utf8


class RunCommands:
    def __init__(self, spec: RunSpec, runtime: Runtime, asker: DecisionAsker) -> None:
        self._spec, self._runtime, self._asker = spec, runtime, asker
        self._db, self._id = runtime.db, spec.start.run_id

    async def run(
        self, purpose: str, command: str, env: dict[str, str] | None = None
    ) -> CommandOutcome:
        """Run a command, show it as the run's step meanwhile, and log it in the journal."""
        run, shown = find_run(self._db, self._id), one_line(valid_utf8(command), 60)
        update_run(self._db, self._id, step=f"{purpose.capitalize()}: {shown}")
        needs = setup_needs(self._spec) if purpose == "setup" else Needs()
        try:
            ran = await self._run_command(command, env, needs)
        finally:
            update_run(self._db, self._id, step=run.step)
        type = f"run.{purpose}{'' if ran.status == 0 else '.failed'}"
        journal.try_write(self._db, run.origin, type, ran.command, output=ran.output)
        return ran

    async def _run_command(
        self, command: str, env: dict[str, str] | None, needs: Needs
    ) -> CommandOutcome:
        """Run a command that gets `needs` without a question. Only the time limit bounds it."""
        workspace, approvals, asker = self._runtime.workspace, self._runtime.approvals, self._asker
        call, shown = ToolCall("", "bash", {"command": command}), replace_surrogates(command)
        action = CommandAction(command, confinement=await workspace.confinement())
        while True:
            try:
                permit = await approvals.require(call, action, Grant(yolo=self._spec.order.yolo))
            except CallRefused as refused:
                return CommandOutcome(shown, None, str(refused))
            permit = replace(permit, needs=permit.needs | needs)
            asked, refusals = asker.decisions_created, len(approvals.refusals)
            result = await workspace.run(command, None, permit, env=env)
            await asker.wait_for_pending()
            # It may have given up on a connection that the user has allowed since.
            may_pass_now = asker.decisions_created > asked and len(approvals.refusals) == refusals
            if result.status == 0 or not may_pass_now:
                output = replace_surrogates(f"{result.output}\n{result.advice}".strip())
                # Masked before it is cut, since the cut could leave the end of a secret.
                output = truncate_output(self._runtime.masker.mask(output))
                return CommandOutcome(shown, result.status, output)
