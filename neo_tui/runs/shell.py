"""A person's shell in a run's clone. It is sandboxed: even a prompt that runs git would otherwise
run whatever the agent left in `.git`."""

import asyncio
import os
import signal

from neo_tui.config.errors import NeoError
from neo_tui.runs.brief import Brief
from neo_tui.runs.site import place_of
from neo_tui.safety.programs import shell
from neo_tui.tools import environment
from neo_tui.tools.workspace import Workspace


async def open_shell(brief: Brief, yolo: bool) -> int:
    id = brief.start.run_id
    if brief.blueprint:
        raise NeoError(f"Run {id} is a pipeline, which has no clone. Name one of its steps' runs.")
    if brief.order.on == "cluster":
        raise NeoError(f"Run {id} has its clone on the cluster. Try `neo runs diff {id}`.")
    if not brief.clone_folder.exists():
        raise NeoError(f"Run {id} has no clone. `neo runs diff {id}` shows any work.")
    place = place_of(brief)
    workspace = Workspace(place, sandboxed=not yolo)
    try:
        async with workspace.own_cell() as cell:
            if not (cell or yolo):
                raise NeoError("There is no sandbox for the shell. `neo --yolo` goes without.")
            env = environment.without_secrets(but=brief.settings.sandbox.env)
            env |= {name: os.environ[name] for name in ("TERM", "EDITOR") if name in os.environ}
            env = environment.in_clone(env | (cell.env if cell else {}), place)
            argv = [*(cell.prefix if cell else ()), os.getenv("SHELL") or shell()]
            asyncio.get_running_loop().add_signal_handler(signal.SIGINT, lambda: None)
            process = await asyncio.create_subprocess_exec(*argv, cwd=place.cwd, env=env)
            return await process.wait()
    finally:
        await workspace.close()
