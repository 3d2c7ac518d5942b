"""Wrap a tool for the loop: hooks, the gate and a checkpoint before it, and masking after."""

import time
from contextlib import AbstractAsyncContextManager, nullcontext
from typing import TYPE_CHECKING, Any

from msgspec import Struct
from msgspec.structs import replace

from neo_tui.agent.messages import ToolCall, ToolResult, well_formed
from neo_tui.config.errors import NeoError
from neo_tui.journal import entries as journal
from neo_tui.safety.actions import Action, Execute, Read, UseServer, Write
from neo_tui.session.approvals import Refused
from neo_tui.session.hooks import HookRefused
from neo_tui.session.titles import title_of
from neo_tui.tools.tool import Output, Tool, ToolError

if TYPE_CHECKING:
    from neo_tui.session.session import Session

_MASKED = (
    "This holds a [masked:…] stand-in for a secret, which is not what the file really says. "
    "Edit around it, or refer to the secret by its variable."
)


class Gated(Struct, frozen=True):
    tool: Tool[Any]
    session: "Session"

    def only_reads(self, call: ToolCall) -> bool:
        try:
            return self.tool.only_reads(self.tool.parse(call.arguments))
        except NeoError:
            return True  # It will not run at all.

    async def __call__(self, call: ToolCall) -> ToolResult:
        wiring, began = self.session.wiring, time.monotonic()
        try:
            output = await self._run(call)
        except (Refused, HookRefused) as error:
            output = Output(str(error), "not allowed", failed=True)
        except NeoError as error:
            output = Output(str(error), failed=True)
        except Exception as error:  # Whatever went wrong, the model can try another way.
            output = Output(f"{type(error).__name__}: {error}", failed=True)
        texts = [output.text, output.summary, output.diff, title_of(call, wiring.workspace.cwd)]
        text, summary, diff, title = (
            each and wiring.masker.mask(each) for each in well_formed(texts)
        )
        kind, seconds = "tool.failed" if output.failed else "tool", time.monotonic() - began
        journal.note(wiring.db, self.session.origin, kind, title, seconds=round(seconds, 3))
        async with wiring.standstill:
            return ToolResult(call.id, call.name, text, output.failed, output.images, summary, diff)

    async def _run(self, call: ToolCall) -> Output:
        session, args = self.session, self.tool.parse(call.arguments)
        only_reads = self.tool.only_reads(args)
        holds_mask = session.wiring.masker.holds_mask(str(call.arguments))
        if holds_mask and not only_reads and {"path", "command", "arguments"} & set(call.arguments):
            raise ToolError(_MASKED)
        action = await self.tool.action(args)
        path = action.path if isinstance(action, Read | Write) else None
        await session.hooks.run("before_tool", call, path)
        permit = await session.wiring.approvals.require(call, action, session.grant())
        async with nullcontext() if only_reads else self._checkpoint(action):
            output = await self.tool.run(args, permit)
            try:
                facts = {"result": output.text, "failed": output.failed}
                notes = [await session.hooks.run("after_tool", call, path, **facts)]
            except HookRefused as error:
                notes, output = [str(error)], replace(output, failed=True)
        notes += [session.instructions.on_reaching(path)] if path else []
        return replace(output, text="\n\n".join(filter(None, [output.text, *notes])))

    def _checkpoint(self, action: Action | None) -> AbstractAsyncContextManager[None]:
        changes_files = isinstance(action, Write | Execute | UseServer)
        if not (self.session.wiring.recorder.wanted and changes_files):
            return nullcontext()
        path = action.path if isinstance(action, Write) else None
        return self.session.wiring.recorder.around(path, self.session.top.record)
