"""Bring the ignored files that `runs.copy` names into a new clone."""

import os
import shutil
from collections.abc import Sequence
from functools import cache
from pathlib import Path, PurePath

from neo_tui.config.errors import ConfigError
from neo_tui.config.paths import real
from neo_tui.repo.git import Git
from neo_tui.runs.clone.trees import listed

_MARKS_OF_AN_ENVIRONMENT = ("pyvenv.cfg", "conda-meta")


def copy_ignored(git: Git, clone: Path, patterns: Sequence[str]) -> tuple[list[str], list[str]]:
    """The names that were copied, and notes on those that were not."""

    @cache
    def environment_of(folder: PurePath) -> str | None:
        """It points at the user's checkout, so tests would run their code and not the run's."""
        if not folder.name:
            return None
        marked = any((git.folder / folder / mark).exists() for mark in _MARKS_OF_AN_ENVIRONMENT)
        return environment_of(folder.parent) or (str(folder) if marked else None)

    matches = {pattern: _matching(git, pattern) for pattern in patterns}
    copied, environments, strays = [], [], []
    for name in sorted({name for names in matches.values() for name in names}):
        target = clone / name
        if environment := environment_of(PurePath(name).parent):
            environments.append(environment)
        elif name.endswith("/") or not real(target.parent).is_relative_to(clone):
            strays.append(name)
        elif not os.path.lexists(target):
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(git.folder / name, target, follow_symlinks=False)
            copied.append(name)
    # Only now, since one link may lead through another.
    for name in [name for name in copied if not real(clone / name).is_relative_to(clone)]:
        (clone / name).unlink()
        copied.remove(name)
        strays.append(name)
    reasons = {
        "found no ignored file for": [pattern for pattern, names in matches.items() if not names],
        "never copies a virtual environment, which runs.setup can make": environments,
        "left out what is a repository, or a link that leads out of the clone": strays,
    }
    return copied, [f"runs.copy {why}: {listed(names)}." for why, names in reasons.items() if names]


def _matching(git: Git, pattern: str) -> list[str]:
    """Git follows no link as it looks."""
    path = PurePath(pattern)
    if path.is_absolute() or ".." in path.parts or not path.parts:
        raise ConfigError(f"runs.copy takes paths inside the repository, and {pattern!r} is none.")
    kinds = ("--others", "--ignored", "--exclude-standard")
    return git.records("ls-files", *kinds, "--", f":(glob){path}", f":(glob){path}/**")
