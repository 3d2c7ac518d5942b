"""The rules that a person chose to always allow: a file for each repository, a rule a line."""

import fcntl
from collections.abc import Callable, Iterable
from pathlib import Path

from neo_tui.config.errors import NeoError
from neo_tui.config.paths import Place, abbreviate, config_dir, write_private
from neo_tui.safety.private_paths import repository_key


def saved_rules(place: Place) -> tuple[str, ...]:
    file = _file(place)
    try:
        lines = file.read_text("utf-8-sig", "replace").split("\n")
    except (FileNotFoundError, NotADirectoryError):
        return ()
    except OSError as error:
        raise NeoError(f"Cannot read {abbreviate(file)}: {error.strerror}.") from None
    return tuple(filter(None, map(str.strip, lines)))


def save_rules(place: Place, rules: Iterable[str]) -> None:
    _update(place, lambda saved: (*saved, *rules))


def revoke_rule(place: Place, rule: str) -> None:
    _update(place, lambda saved: (each for each in saved if each != rule))


def _update(place: Place, change: Callable[[tuple[str, ...]], Iterable[str]]) -> None:
    file = _file(place)
    try:
        for folder in (config_dir(), file.parent):
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        # The file itself is replaced on each save, so it cannot carry the lock.
        with (file.parent / "lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            rules = dict.fromkeys(change(saved_rules(place)))
            write_private(file, "".join(f"{rule}\n" for rule in rules).encode())
    except OSError as error:
        raise NeoError(f"Cannot write {abbreviate(file)}: {error.strerror}.") from None


def _file(place: Place) -> Path:
    return config_dir() / "rules" / f"{repository_key(place)}.txt"
