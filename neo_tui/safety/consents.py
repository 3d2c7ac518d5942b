"""Store what the user has agreed to in one repository: saved rules, trusted settings and where
hooks run.
"""

import fcntl
import hashlib
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Literal

from msgspec.structs import astuple

from neo_tui.config.errors import NeoError
from neo_tui.config.paths import Project, abbreviate, config_dir, write_private
from neo_tui.config.settings import Hook, HookSettings

ConsentKind = Literal["rules", "trust", "code"]

# Where the user has agreed that a hook runs. The answer is stored with the repository's trust, so
# `neo trust --revoke` removes it.
HookSide = Literal["inside", "outside"]


def read_consents(project: Project, kind: ConsentKind) -> tuple[str, ...]:
    file = _consents_file(project, kind)
    try:
        lines = file.read_text("utf-8-sig", "replace").split("\n")
    except (FileNotFoundError, NotADirectoryError):
        return ()
    except OSError as error:
        raise NeoError(f"Cannot read {abbreviate(file)}: {error.strerror}.") from None
    return tuple(filter(None, map(str.strip, lines)))


def update_consents(
    project: Project, kind: ConsentKind, change: Callable[[tuple[str, ...]], Iterable[str]]
) -> None:
    file = _consents_file(project, kind)
    try:
        for folder in (config_dir(), file.parent):
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        # The file itself is replaced on each save, so it cannot carry the lock.
        with (file.parent / "lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            lines = dict.fromkeys(change(read_consents(project, kind)))
            write_private(file, "".join(f"{line}\n" for line in lines).encode())
    except OSError as error:
        raise NeoError(f"Cannot write {abbreviate(file)}: {error.strerror}.") from None


def repository_key(project: Project) -> str:
    """Return the file name under which neo stores data for one repository."""
    digest = hashlib.sha256(bytes(project.repository)).hexdigest()[:16]
    return f"{project.repository.name[:40]}-{digest}"


def _consents_file(project: Project, kind: ConsentKind) -> Path:
    return config_dir() / kind / f"{repository_key(project)}.txt"


def read_saved_rules(project: Project) -> tuple[str, ...]:
    return read_consents(project, "rules")


def save_rules(project: Project, rules: Iterable[str]) -> None:
    update_consents(project, "rules", lambda saved: (*saved, *rules))


def revoke_rule(project: Project, rule: str) -> None:
    update_consents(project, "rules", lambda saved: (each for each in saved if each != rule))


def hook_consent(hook: Hook, side: HookSide) -> dict[str, str]:
    """Return the value to trust so that a hook runs on one side of the sandbox."""
    return {f"hook `{hook.command}`": f"runs {side} the sandbox"}


def outside_consents(settings: HookSettings) -> dict[str, str]:
    """Return the values to trust for all the hooks that have `outside: true`."""
    consents: dict[str, str] = {}
    for hooks in astuple(settings):
        for hook in hooks:
            if hook.outside:
                consents |= hook_consent(hook, "outside")
    return consents
