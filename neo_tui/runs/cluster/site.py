"""A run's clone on a node. It is removed as soon as the run stops with all of its work at home."""

from functools import partial
from typing import Any

from msgspec.structs import replace

from neo_tui.agent.messages import ToolCall
from neo_tui.runs.brief import Brief
from neo_tui.runs.clone.clone import Clone
from neo_tui.runs.clone.home import bring_home
from neo_tui.runs.clone.removal import unsaved
from neo_tui.runs.clone.start import Start
from neo_tui.runs.cluster.workspace import NodeWorkspace
from neo_tui.runs.site import Site, Stamps, reflogs
from neo_tui.safety.actions import Execute
from neo_tui.safety.gate import Gate
from neo_tui.safety.verdicts import Allow
from neo_tui.session.calls import Done, Gated, folder_of
from neo_tui.tools.bash import Bash
from neo_tui.tools.glob import Glob
from neo_tui.tools.grep import Grep
from neo_tui.tools.jobs import Jobs
from neo_tui.tools.read_file import ReadFile
from neo_tui.tools.rewrite import Rewrite
from neo_tui.tools.tool import Permit, Tool
from neo_tui.tools.workspace import Workspace

_ALL_ON_THE_NODE = (ReadFile, Rewrite, Grep, Glob, Bash, Jobs)


class NodeSite(Site):
    def __init__(self, brief: Brief, workspace: NodeWorkspace, stand_in: Start, node: str) -> None:
        super().__init__(brief, workspace, stand_in)
        self.is_spare = True  # all that it holds is at home too
        self.shortcut, self._node = self._carry_out, node

    async def save(self, leftovers: str | None = None) -> list[str]:
        self.is_spare &= not leftovers or self._brief.role.read_only
        return await super().save(leftovers)

    async def left_in_clone(self) -> str:
        if not self._brief.role.read_only and (only_there := await self.do(_only_there)):
            self.is_spare = False
            where = f"The clone stays on {self._node}, at {self.workspace.root}"
            return f"{where}, as it holds {'; '.join(only_there)}."
        self.is_spare = True
        return ""

    async def _carry_out(self, gated: Gated, call: ToolCall, args: Any) -> Done:
        """A call that asks nobody takes one round trip. Its commits are home before it returns."""
        tool, wiring, hooks = gated.tool, gated.session.wiring, self._brief.settings.hooks
        self.is_spare &= self._brief.role.read_only or tool.only_reads(args)
        done = stamps = None
        if isinstance(tool, _ALL_ON_THE_NODE) and not (hooks.before_tool or hooks.after_tool):
            permit = Permit(call.id, grant := gated.session.grant())
            if isinstance(tool, Bash):
                admit = partial(wiring.approvals.admit, call, Execute(args.command), grant)
                permit = replace(permit, admit=admit)
            done, stamps = await self.workspace.do(
                _if_allowed, self.workspace, wiring.approvals.gate, tool, args, permit
            )
        done = done or await gated.step_by_step(call, args)
        if isinstance(tool, Bash):
            await self.keep_up(stamps)
        return done


async def _if_allowed(
    workspace: Workspace, gate: Gate, tool: Tool[Any], args: Any, permit: Permit
) -> tuple[Done | None, Stamps | None]:
    action = await tool.action(args)
    if not isinstance(gate.judge(tool.name, action, permit.grant), Allow):
        return None, None
    permit = replace(permit, action=action)
    if isinstance(action, Execute):
        permit = replace(permit, needs=gate.needs_of(action, permit.grant))
    output = await tool.run(args, permit)
    return Done(output, folder_of(action)), reflogs(workspace.root)


def _only_there(clone: Clone) -> list[str]:
    """Just after a save. The stand-in is given what home was, and can then answer for it."""
    bring_home(clone)
    return unsaved(clone)
