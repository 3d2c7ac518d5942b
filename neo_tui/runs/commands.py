"""The commands that neo runs for a run, its setup and its checks, gated and sandboxed as any."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from neo_tui.agent.messages import ToolCall, well_formed
from neo_tui.config.wording import fenced
from neo_tui.runs.desk import Desk
from neo_tui.safety.actions import Execute
from neo_tui.safety.grant import Grant
from neo_tui.session.approvals import Refused
from neo_tui.session.wiring import Wiring

KEPT_OUTPUT = 4_000  # characters, from the end


class Ran(NamedTuple):
    command: str
    status: int | None  # None: it was not allowed
    output: str

    @property
    def failure(self) -> str:
        ending = "was not allowed" if self.status is None else f"exited with {self.status}"
        return f"`{self.command}` {ending}." + (f"\n{fenced(self.output)}" if self.output else "")

    def as_result(self) -> dict[str, Any]:
        """Of a run that is only this command."""
        summary = self.failure if self.status != 0 else f"`{self.command}` passed."
        change = {"kind": "change", "status": "completed", "summary": summary, "steps": []}
        return change | {
            "checks": [],
            "command": self.command,
            "exit_status": self.status,
            "output": self.output,
        }


async def run_command(
    wiring: Wiring, desk: Desk, command: str, yolo: bool, env: Mapping[str, str] | None = None
) -> Ran:
    """Only the run's time limit bounds it."""
    workspace, call = wiring.workspace, ToolCall("", "bash", {"command": command})
    shown = wiring.masker.mask(well_formed(command))
    action = Execute(command, confinement=await workspace.confinement())
    while True:
        try:
            permit = await wiring.approvals.require(call, action, Grant(yolo=yolo))
        except Refused as refused:
            return Ran(shown, None, str(refused))
        raised, refused_before = desk.raised, len(wiring.approvals.refusals)
        result = await workspace.run(command, None, permit, env=env)
        await desk.settled()
        # It may have given up on a connection that a person has allowed since.
        may_pass_now = desk.raised > raised and len(wiring.approvals.refusals) == refused_before
        if result.status == 0 or not may_pass_now:
            output = wiring.masker.mask(well_formed(f"{result.output}\n{result.advice}".strip()))
            return Ran(shown, result.status, output[-KEPT_OUTPUT:])
