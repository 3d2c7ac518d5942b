"""Read the variables in a workspace's `.env` files, and again whenever one changes."""

import re
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from neo_tui.safety.secret_files import is_secret_name

MAX_FILE_CHARACTERS = 1_000_000
# File times are coarse, so a file this fresh can change again and keep its time.
SETTLING_SECONDS = 0.1

_ASSIGNMENT = re.compile(
    r"""^[ \t]*+(?:export[ \t]++)?([\w.-]++)[ \t]*+=[ \t]*+"""
    r"""(?:"((?:\\.|[^"\\])*+)"|'([^']*+)'|((?:\S|[ \t]++(?!#))*+))""",
    re.MULTILINE,
)


class EnvFiles:
    """Asking costs one `stat` for each folder and file."""

    def __init__(self, folders: list[Path]) -> None:
        self._folders = folders
        self._seen: dict[Path, float] | None = None

    def changed_variables(self) -> Iterator[tuple[str, str]]:
        seen = self._seen
        if seen and all(_changed_at(path) == when for path, when in seen.items()):
            return
        now = time.time()
        seen = {folder: _changed_at(folder) for folder in self._folders}
        for path in self._list():
            seen[path] = _changed_at(path)
            for name, *quotings in _ASSIGNMENT.findall(read_start(path)):
                yield name, "".join(quotings).strip()
        settled = all(abs(now - when) > SETTLING_SECONDS for when in seen.values())
        self._seen = seen if settled else None

    def _list(self) -> Iterator[Path]:
        for folder in self._folders:
            with suppress(OSError):
                for path in folder.iterdir():
                    if ".env" in path.name and is_secret_name(path.name):
                        yield path


def _changed_at(path: Path) -> float:
    try:
        return path.stat().st_ctime
    except OSError:
        return 0


def read_start(path: Path) -> str:
    with suppress(OSError):
        if path.is_file():  # `.env` can be a virtual environment, or a password manager's pipe
            with path.open(encoding="utf-8-sig", errors="replace") as file:
                return file.read(MAX_FILE_CHARACTERS)
    return ""
