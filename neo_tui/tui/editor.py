"""Open the draft, or a file at a line, in the user's editor."""

import os
import re
import shlex
import subprocess
import tempfile
from pathlib import Path
from typing import Any

from textual.app import App, SuspendNotSupported

from neo_tui.config.errors import NeoError
from neo_tui.config.programs import trusted_path
from neo_tui.tui.widgets.composer import Composer

# How each editor takes a line number. An unknown one might read it as a second file.
_LINE_ARGUMENTS = {
    r"[gmn]?vim?|vis|nano|pico|emacs\w*|mg|micro|kak|joe|ne|gedit|editor": "+{line} {path}",
    r"code|codium|cursor|windsurf": "-g {path}:{line}",
    r"subl|zed|zeditor|hx|helix": "{path}:{line}",
    r"idea|pycharm|webstorm|goland|clion|kate|mate": "--line {line} {path}",
}


async def edit_draft(composer: Composer) -> None:
    try:
        with tempfile.TemporaryDirectory(prefix="neo-") as folder:
            path = Path(folder, "message.md")
            path.write_text(composer.draft, "utf-8")
            _run_editor(composer.app, shlex.quote(str(path)), ", so the draft is unchanged")
            composer.draft = path.read_text("utf-8-sig", "replace").rstrip("\n")
    except OSError as error:
        raise NeoError(f"Cannot open the editor: {error}") from None


def edit_file(app: App[Any], path: Path, line: int) -> None:
    _run_editor(app, format_editor_arguments(_editor_command(), path, line))


def format_editor_arguments(editor: str, path: Path, line: int) -> str:
    forms = (
        form
        for names, form in _LINE_ARGUMENTS.items()
        if re.search(rf"""(?:^|[/\s'"])(?:{names})(?:[-.][\w.-]*)?(?:$|[\s'"])""", editor)
    )
    return next(forms, "{path}").format(path=shlex.quote(str(path)), line=line)


def _editor_command() -> str:
    return os.environ.get("VISUAL") or os.environ.get("EDITOR") or "vi"


def _run_editor(app: App[Any], arguments: str, consequence: str = "") -> None:
    env = os.environ | {"PATH": trusted_path()}  # The model could plant a `vi` in the workspace.
    try:
        with app.suspend():  # It does not restore the screen after an exception.
            status = subprocess.call(f"{_editor_command()} {arguments}", shell=True, env=env)
    except (OSError, SuspendNotSupported) as error:
        raise NeoError(f"Cannot open the editor: {error}") from None
    if status:
        raise NeoError(f"`{_editor_command()}` ended with status {status}{consequence}.")
