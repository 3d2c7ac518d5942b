"""Edit the draft in the person's own editor."""

import os
import shlex
import subprocess
import tempfile
from pathlib import Path

from textual.app import SuspendNotSupported

from neo_tui.config.errors import NeoError
from neo_tui.tui.composer import Composer


async def edit_draft(composer: Composer) -> None:
    editor = os.environ.get("VISUAL") or os.environ.get("EDITOR") or "vi"
    try:
        with tempfile.TemporaryDirectory(prefix="neo-") as folder:
            path = Path(folder, "message.md")
            path.write_text(composer.draft, "utf-8")
            with composer.app.suspend():  # It would not bring the screen back after an exception.
                status = subprocess.call(f"{editor} {shlex.quote(str(path))}", shell=True)
            if status == 0:
                composer.draft = path.read_text("utf-8-sig", "replace").rstrip("\n")
                return
    except (OSError, SuspendNotSupported) as error:
        raise NeoError(f"Cannot open the editor: {error}") from None
    raise NeoError(f"`{editor}` ended with status {status}, so the draft is unchanged.")
