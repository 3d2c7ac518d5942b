"""Keep a deleted clone's build output for a week.

Nothing tells what a build made, and can make again, from what an agent's script wrote under the
same name, which may be the only copy.
"""

import os
import re
import time
from contextlib import suppress
from pathlib import Path

from neo_tui.config.errors import NeoError
from neo_tui.config.paths import abbreviate, data_dir, delete_folder, real_path
from neo_tui.runs.clone.clone import FileInventory, is_inside_clone, read_stamp
from neo_tui.runs.clone.trees import format_paths, is_on_disk

KEPT_DAYS = 7


def kept_output_dir() -> Path:
    return data_dir() / "build-output"


def keep_build_output(clone: Path, run_id: str) -> str:
    """Move what the agent's commands built out of a clone, and return a note if there was any."""
    _delete_expired()
    inventory, kept = FileInventory.load(clone), kept_output_dir() / run_id
    made = {name: stamp for name, (_, stamp) in inventory.made.items()}
    names = [
        name
        for name in inventory.built
        if is_inside_clone(clone, name)
        and is_on_disk(clone / name)
        and read_stamp(clone / name) != made.get(name)  # The setup or a check can make it again.
    ]
    if not names:
        return ""
    try:
        kept_output_dir().mkdir(mode=0o700, exist_ok=True)
        for name in names:
            if not is_inside_clone(real_path(kept), name):  # An earlier clone left a link there.
                raise NeoError(f"The clone was kept, as {abbreviate(kept)} is in the way.")
            (kept / name).parent.mkdir(parents=True, exist_ok=True)
            (clone / name).replace(kept / name)
        kept.touch()
    except OSError as error:
        raise NeoError(f"The clone was kept, as its build output cannot move: {error}.") from None
    tops = format_paths(re.sub(r"/.*", "/", name) for name in names)
    return f"Its build output ({tops}) stays in {abbreviate(kept)} for {KEPT_DAYS} days."


def measure_kept_output() -> int:
    """Return the size in bytes of what has not expired, and delete the rest."""
    _delete_expired()
    walk = os.walk(kept_output_dir())
    return sum(Path(folder, name).lstat().st_size for folder, _, names in walk for name in names)


def _delete_expired() -> None:
    for folder in kept_output_dir().glob("*"):
        with suppress(FileNotFoundError):  # Another process has just deleted it.
            if folder.lstat().st_mtime < time.time() - KEPT_DAYS * 86_400:
                delete_folder(folder)
