"""The commands that neo runs for a run, its setup and its checks, gated and sandboxed as any."""

from collections.abc import Mapping

from msgspec.structs import replace

from neo_tui.agent.messages import ToolCall, well_formed
from neo_tui.runs.desk import Desk
from neo_tui.runs.ran import Ran, tail_of
from neo_tui.safety.actions import Execute
from neo_tui.safety.grant import Grant
from neo_tui.safety.needs import Needs
from neo_tui.session.approvals import Refused
from neo_tui.session.wiring import Wiring


async def run_command(
    wiring: Wiring,
    desk: Desk,
    command: str,
    yolo: bool,
    env: Mapping[str, str] | None = None,
    needs: Needs = Needs(),  # noqa: B008
) -> Ran:
    """Run a command that gets `needs` without a question. Only the run's time limit bounds it."""
    workspace, call = wiring.workspace, ToolCall("", "bash", {"command": command})
    shown = well_formed(command)
    action = Execute(command, confinement=await workspace.confinement())
    while True:
        try:
            permit = await wiring.approvals.require(call, action, Grant(yolo=yolo))
        except Refused as refused:
            return Ran(shown, None, str(refused))
        permit = replace(permit, needs=permit.needs | needs)
        raised, refused_before = desk.raised, len(wiring.approvals.refusals)
        result = await workspace.run(command, None, permit, env=env)
        await desk.settled()
        # It may have given up on a connection that a person has allowed since.
        may_pass_now = desk.raised > raised and len(wiring.approvals.refusals) == refused_before
        if result.status == 0 or not may_pass_now:
            # Masked before it is cut, since the cut could leave the end of a secret.
            output = wiring.masker.mask(well_formed(f"{result.output}\n{result.advice}".strip()))
            return Ran(shown, result.status, tail_of(output))
