"""Wrap a tool for the loop: hooks, the gate and a checkpoint."""

import time
from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from neo_tui.agent.messages import ToolCall, ToolResult, well_formed
from neo_tui.config.errors import NeoError
from neo_tui.journal import entries as journal
from neo_tui.repo.checkpoints.values import listed
from neo_tui.safety.actions import Action, Execute, Read, UseServer, Write
from neo_tui.session.approvals import Refusal, Refused
from neo_tui.session.deleting import deletion_targets, may_reach
from neo_tui.session.hooks import HookRefused
from neo_tui.session.titles import title_of
from neo_tui.tools.bash import with_notes
from neo_tui.tools.tool import Output, Tool, ToolError
from neo_tui.tools.workspace import WorkspaceLost

if TYPE_CHECKING:
    from neo_tui.session.session import Session

_MASKED = (
    "This holds a [masked:…] stand-in for a secret, which is not what the file really says. "
    "Edit around it, or refer to the secret by its variable."
)


class Done(NamedTuple):
    output: Output
    folder: Path | None  # that the call went to


# Another way to do what `Gated.step_by_step` does.
Shortcut = Callable[["Gated", ToolCall, Any], Awaitable[Done]]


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
        except WorkspaceLost:
            raise
        except Exception as error:  # Whatever went wrong, the model can try another way.
            output = Output(f"{type(error).__name__}: {error}", failed=True)
        texts = [output.text, output.summary, output.diff, title_of(call, wiring.workspace.cwd)]
        text, summary, diff, title = well_formed(texts)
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
        output, folder = await (session.wiring.shortcut or Gated.step_by_step)(self, call, args)
        return _noted(output, session.instructions.on_reaching(folder)) if folder else output

    async def step_by_step(self, call: ToolCall, args: Any) -> Done:
        session = self.session
        action = await self.tool.action(args)
        path = action.path if isinstance(action, Read | Write) else None
        await session.hooks.run("before_tool", call, path)
        permit = await session.wiring.approvals.require(call, action, session.grant())
        changes_files = isinstance(action, Write | Execute | UseServer)
        recording: AbstractAsyncContextManager[list[str]] = nullcontext([])
        if session.wiring.recorder.wanted and changes_files and not self.tool.only_reads(args):
            command = action.command if isinstance(action, Execute) else ""
            await self._confirm_deleting(call, command)
            written = action.path if isinstance(action, Write) else None
            recording = session.wiring.recorder.around(written, session.top, command)
        async with recording as warnings:
            output = await self.tool.run(args, permit)
            try:
                facts = {"result": output.text, "failed": output.failed}
                output = _noted(output, await session.hooks.run("after_tool", call, path, **facts))
            except HookRefused as error:
                output = _noted(replace(output, failed=True), str(error))
        output = with_notes(output, "", warnings)
        return Done(output, session.wiring.workspace.look(folder_of, action) if path else None)

    async def _confirm_deleting(self, call: ToolCall, command: str) -> None:
        """Ask before a command deletes what has no checkpoint. Raise `Refused` without a yes."""
        wiring = self.session.wiring
        if self.session.grant().yolo or not (targets := deletion_targets(command)):
            return
        gaps = await wiring.recorder.gaps()
        if gaps is None:
            reason = "Checkpoints are not working, so what this deletes cannot be restored."
        elif exposed := [gap for gap in gaps if any(may_reach(word, gap) for word in targets)]:
            reason = f"This may delete {listed(exposed)}, which cannot be restored."
        else:
            return
        answer = await wiring.approvals.consult(f"{reason} Run it?", ("No", "Run it"))
        if answer != "Run it":
            outcome = (
                "Nobody is here to allow it." if answer is None else f"The user said: {answer}"
            )
            wiring.approvals.refusals.append(Refusal(call, reason, unasked=answer is None))
            raise Refused(f"Not run. {reason} {outcome}")


def folder_of(action: Action | None) -> Path | None:
    if not isinstance(action, Read | Write):
        return None
    return action.path if action.path.is_dir() else action.path.parent


def _noted(output: Output, note: str) -> Output:
    return replace(output, text="\n\n".join(filter(None, [output.text, note])))
