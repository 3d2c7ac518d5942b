"""Keep what a person has agreed to in one repository: a private file a kind, and a line each."""

import fcntl
import hashlib
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Literal

from neo_tui.config.errors import NeoError
from neo_tui.config.paths import Place, abbreviate, config_dir, write_private

Kind = Literal["rules", "trust", "code"]


def read_consents(place: Place, kind: Kind) -> tuple[str, ...]:
    file = _file(place, kind)
    try:
        lines = file.read_text("utf-8-sig", "replace").split("\n")
    except (FileNotFoundError, NotADirectoryError):
        return ()
    except OSError as error:
        raise NeoError(f"Cannot read {abbreviate(file)}: {error.strerror}.") from None
    return tuple(filter(None, map(str.strip, lines)))


def change_consents(
    place: Place, kind: Kind, change: Callable[[tuple[str, ...]], Iterable[str]]
) -> None:
    file = _file(place, kind)
    try:
        for folder in (config_dir(), file.parent):
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        # The file itself is replaced on each save, so it cannot carry the lock.
        with (file.parent / "lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            lines = dict.fromkeys(change(read_consents(place, kind)))
            write_private(file, "".join(f"{line}\n" for line in lines).encode())
    except OSError as error:
        raise NeoError(f"Cannot write {abbreviate(file)}: {error.strerror}.") from None


def repository_key(place: Place) -> str:
    """A file name under which neo keeps something for one repository."""
    digest = hashlib.sha256(bytes(place.repository)).hexdigest()[:16]
    return f"{place.repository.name[:40]}-{digest}"


def _file(place: Place, kind: Kind) -> Path:
    return config_dir() / kind / f"{repository_key(place)}.txt"
