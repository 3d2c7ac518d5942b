"""Run a `!command` in the user's own shell, with their aliases and functions.

A shell defines those only when it is interactive, so it is started as such, but with no terminal.
Its startup files may print, wait or start another program, and none of that may affect the command.
"""

import asyncio
import os
import shlex
import sys
from pathlib import PurePath
from tempfile import NamedTemporaryFile
from typing import NamedTuple

from neo_tui.config.programs import find_program, find_shell
from neo_tui.tools import environment
from neo_tui.tools.process import OutputBuffer
from neo_tui.tools.workspace import Workspace

STARTUP_SECONDS = 10
_STARTED = "neo-shell-has-started"


class _Dialect(NamedTuple):
    without_startup_files: str  # the option
    # It undoes what the startup files did to the folder, to the order of PATH (where an active
    # virtual environment comes first) and to the pagers and editors. Then it runs the command.
    script: str


_POSIX_SCRIPT = """\\builtin cd -- "$NEO_FOLDER"; PATH="$NEO_PATH:$PATH"; export {variables}
[[ -e $NEO_IS_WANTED ]] && \\builtin printf {started} && (\\builtin eval "$NEO_COMMAND")"""
_FISH_SCRIPT = """builtin cd $NEO_FOLDER; set PATH $NEO_PATH $PATH; export {variables}
builtin test -e $NEO_IS_WANTED && builtin printf {started} && eval $NEO_COMMAND"""
_DIALECTS = {
    "bash": _Dialect("--norc", _POSIX_SCRIPT),
    "zsh": _Dialect("--no-rcs", _POSIX_SCRIPT),
    "fish": _Dialect("--no-config", _FISH_SCRIPT),
}


class _ShellOutput(OutputBuffer):
    """Passes on what a shell prints once it has started, and drops what came before."""

    def __init__(self, output: OutputBuffer, has_started: bool) -> None:
        super().__init__()
        self.has_started, self._output, self._unmatched = has_started, output, b""

    def add(self, chunk: bytes) -> None:
        if not self.has_started:
            before, mark, chunk = (self._unmatched + chunk).partition(_STARTED.encode())
            self.has_started, self._unmatched = bool(mark), before[-len(_STARTED) :]
        self._output.add(chunk)


async def run_in_user_shell(workspace: Workspace, command: str, output: OutputBuffer) -> int | None:
    """Run a command outside the sandbox, add what it prints to `output`, and return its status."""
    named = os.getenv("SHELL", "")
    shell = (PurePath(named).name in _DIALECTS and find_program(named)) or find_shell()
    direct, filtered = _ShellOutput(output, True), _ShellOutput(output, False)
    if not (dialect := _DIALECTS.get(name := PurePath(shell).name)):
        return await _run(workspace, [shell, "-c", command], {}, direct)
    variables = " ".join(f"{key}={value}" for key, value in environment.UNATTENDED.items())
    script = dialect.script.format(variables=variables, started=_STARTED)
    env = {
        "NEO_COMMAND": command,
        "NEO_FOLDER": str(workspace.cwd),
        "NEO_PATH": os.pathsep.join(os.get_exec_path()),
    }
    # The terminals of macOS start login shells, so its users keep their aliases in a profile.
    argv = [shell, "-il" if sys.platform == "darwin" else "-i", "-c", script]
    # An interactive shell ignores SIGTERM, so one that is stopped as it starts would go on to the
    # command. It does that only while this file exists.
    wanted = NamedTemporaryFile(prefix="neo-")  # noqa: SIM115
    env["NEO_IS_WANTED"] = wanted.name
    running = asyncio.create_task(_run(workspace, argv, env, filtered))
    try:
        with wanted:
            await asyncio.wait([running], timeout=STARTUP_SECONDS)
            if filtered.has_started or running.done():
                await running
    finally:
        running.cancel()
        await asyncio.wait([running])
    if filtered.has_started:
        return None if running.cancelled() else running.result()
    why = f"took over {STARTUP_SECONDS} seconds" if running.cancelled() else "did not return"
    output.add(f"[Run without your aliases, as the startup files of {name} {why}.]\n".encode())
    return await _run(workspace, [shell, dialect.without_startup_files, "-c", command], {}, direct)


async def _run(
    workspace: Workspace, argv: list[str], env: dict[str, str], output: OutputBuffer
) -> int | None:
    return (await workspace.run(f"exec {shlex.join(argv)}", None, env=env, output=output)).status
