"""Remember when the person last agreed that a command may run the workspace's code."""

import hashlib
from collections.abc import Iterable, Mapping
from pathlib import Path

from neo_tui.config.paths import Place
from neo_tui.config.wording import one_line
from neo_tui.safety.consents import change_consents, read_consents
from neo_tui.safety.launches import program
from neo_tui.safety.needs import short_name
from neo_tui.safety.shell import Command, Word, texts

MAX_KEPT = 500  # The oldest are forgotten, and so ask again.
MOST_NAMED = 5  # files in one question


def key_of(place: Place, need: str, command: Command, files: Iterable[Path]) -> str:
    """Name a command and the files that it runs by a hash, since an argument may be a secret."""
    words = texts(command)
    # The arguments of any other program may choose what it runs, as those of `make` do.
    length = {"git": 2, "gh": 3, "docker": 2, "podman": 2, "docker-compose": 1}
    parts = (str(place.root), need, *words[: length.get(program(command))], sorted(map(str, files)))
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:32]


def key_of_servers(place: Place) -> str:
    """Return the one key of all MCP servers. Each is trusted apart, so a yes is about the code."""
    return key_of(place, "outside", (Word("mcp:"),), ())


def warning_about(changed: Iterable[Path], root: Path, is_first: bool) -> str:
    shown = list(dict.fromkeys(short_name(path, root) for path in changed))
    listed = ", ".join(shown[:MOST_NAMED]) + (" and more" if shown[MOST_NAMED:] else "")
    news = "which the model can write" if is_first else "changed since your last yes"
    return one_line(f"It runs the workspace's code, {news}{f': {listed}' if listed else ''}.", 500)


def agreed_times(place: Place) -> dict[str, int]:
    """Return the time of each yes, in nanoseconds, by `key_of` its command."""
    pairs = (line.partition(" ") for line in read_consents(place, "code"))
    return {key: int(time) for key, _, time in pairs if time.isdecimal()}


def save_agreed_times(place: Place, times: Mapping[str, int]) -> None:
    def updated(lines: tuple[str, ...]) -> list[str]:
        others = [line for line in lines if line.partition(" ")[0] not in times]
        return [*others, *(f"{key} {time}" for key, time in times.items())][-MAX_KEPT:]

    change_consents(place, "code", updated)
