"""Carry out a restoration. Both versions of every file are stored before the first is touched."""

import stat
from contextlib import suppress

from neo_tui.config.errors import NeoError
from neo_tui.repo.checkpoints.disk import Disk
from neo_tui.repo.checkpoints.plan import Planner
from neo_tui.repo.checkpoints.prune import keep_links
from neo_tui.repo.checkpoints.values import Change, Restoration


class Conflicted(NeoError):
    """Someone else changed files that were to be restored."""


def restore(disk: Disk, asked: Restoration) -> Change:
    to_take_back = Change(asked.files, asked.folders).inverse
    checked = asked if asked.conflicts else Planner(disk, [to_take_back]).plan()
    if checked.conflicts:
        first, *others = checked.conflicts
        more = f" (and {len(others)} more)" if others else ""
        raise Conflicted(f"Nothing was restored. {first.path}{more}: {first.reason}.")
    done = Change(checked.files, checked.folders)
    disk.store.flush()
    keep_links(disk.store, done)
    try:
        _perform(disk, checked)
    except (OSError, NeoError) as error:
        cause = error.strerror if isinstance(error, OSError) else str(error).rstrip(".")
        outcome = "Some files were restored; mend the cause and try again to finish."
        with suppress(OSError, NeoError):
            if not (back := Planner(disk, [done]).plan()).conflicts:
                _perform(disk, back)
                outcome = "Nothing was changed."
        raise NeoError(f"Cannot restore the files: {cause}. {outcome}") from None
    disk.store.links.release_restored(file.after.link for file in done.files if file.after)
    return done


def _perform(disk: Disk, steps: Restoration) -> None:
    modes = {it.name: it.before.mode for it in steps.folders if it.before}
    try:
        for name, mode in modes.items():  # Nothing could be written in a read-only folder.
            disk.set_folder_mode(name, mode | stat.S_IRWXU)
        for step in (*steps.files, *reversed(steps.folders)):
            if step.before and not step.after:
                disk.remove(step.name, step.before)
        for step in steps.folders:
            if step.after and not step.before:
                disk.make_folder(step.name, step.after)
        for step in steps.files:
            if step.after:
                disk.write(step.name, step.after)
        modes = {it.name: it.after.mode for it in steps.folders if it.after}
    finally:
        for name, mode in reversed(modes.items()):
            with suppress(FileNotFoundError, NotADirectoryError):  # removed before a failure
                disk.set_folder_mode(name, mode)
