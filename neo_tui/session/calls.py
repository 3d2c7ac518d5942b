"""Wrap a tool for the loop: check its arguments, pass the gate, and turn failures into results."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from neo_tui.agent.messages import ToolCall, ToolResult, well_formed
from neo_tui.config.errors import NeoError
from neo_tui.safety.actions import Read, Write
from neo_tui.safety.grant import Grant
from neo_tui.session.approvals import Refused
from neo_tui.session.instructions import Instructions
from neo_tui.session.wiring import Wiring
from neo_tui.tools.tool import Output, Tool


@dataclass(frozen=True)
class Gated:
    tool: Tool[Any]
    wiring: Wiring
    grant: Callable[[], Grant]  # asked at each call, since the person may narrow it in mid-turn
    instructions: Instructions

    def only_reads(self, call: ToolCall) -> bool:
        try:
            return self.tool.only_reads(self.tool.parse(call.arguments))
        except NeoError:
            return True  # It will not run at all.

    async def __call__(self, call: ToolCall) -> ToolResult:
        try:
            output = await self._run(call)
        except Refused as error:
            output = Output(str(error), "not allowed", failed=True)
        except NeoError as error:
            output = Output(str(error), failed=True)
        except Exception as error:  # Whatever went wrong, the model can try another way.
            output = Output(f"{type(error).__name__}: {error}", failed=True)
        text, summary, diff = well_formed([output.text, output.summary, output.diff])
        return ToolResult(call.id, call.name, text, output.failed, output.images, summary, diff)

    async def _run(self, call: ToolCall) -> Output:
        args = self.tool.parse(call.arguments)
        action = await self.tool.action(args)
        permit = await self.wiring.approvals.require(call, action, self.grant())
        output = await self.tool.run(args, permit)
        if isinstance(action, Read | Write) and (
            more := self.instructions.on_reaching(action.path)
        ):
            return replace(output, text=f"{output.text}\n\n{more}")
        return output
