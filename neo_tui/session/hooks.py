"""Run the person's own commands at four moments of a session."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Literal

from msgspec import Struct

from neo_tui.agent.messages import ToolCall
from neo_tui.config.errors import NeoError
from neo_tui.config.settings import HookSettings
from neo_tui.config.wording import duration, one_line
from neo_tui.safety.grant import Grant
from neo_tui.session.approvals import Approvals
from neo_tui.tools.workspace import Workspace

Moment = Literal["session_start", "before_tool", "after_tool", "turn_end"]


class HookRefused(NeoError):
    pass


class Hooks(Struct, frozen=True):
    settings: HookSettings
    workspace: Workspace
    session_id: str
    mask: Callable[[str], str]
    approvals: Approvals | None = None
    grant: Callable[[], Grant] = Grant
    alert: Callable[[str], object] = str

    async def run(
        self,
        moment: Moment,
        call: ToolCall | None = None,
        path: Path | None = None,
        **facts: object,
    ) -> str:
        """What the hooks printed. One that fails or runs out of time refuses, with its output."""
        printed = []
        for hook in getattr(self.settings, moment):
            if call and hook.tools and call.name not in hook.tools:
                continue
            given = {"event": moment, "session_id": self.session_id, "cwd": str(self.workspace.cwd)}
            called = {"tool": call.name, "arguments": call.arguments} if call else {}
            told = {k: self.mask(v) if isinstance(v, str) else v for k, v in facts.items()}
            result = await self.workspace.run(
                hook.command,
                hook.timeout,
                stdin=json.dumps(given | called | told).encode() + b"\n",
                env={"NEO_FILE": str(path or "")},
            )
            output = self.mask(result.output)
            if result.status != 0:
                ending = (
                    f"timed out after {duration(hook.timeout)}"
                    if result.status is None
                    else "refused"
                )
                said = f": {output}" if output else "."
                raise HookRefused(
                    f"The {moment} hook `{one_line(hook.command, 60)}` {ending}{said}"
                )
            printed.append(output)
        return "\n".join(filter(None, printed))
