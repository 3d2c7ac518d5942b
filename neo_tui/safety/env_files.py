"""Read a workspace's `.env` and other configuration files, and again whenever one changes."""

import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from neo_tui.safety.sandbox.survey import WATCH_FROM, Survey
from neo_tui.safety.secret_files import is_configuration, is_vault_name, may_hold_secrets

MAX_FOLDERS = WATCH_FROM - 1  # More would take inotify watches, in each of many processes.
MAX_FILES = 300
MAX_FILE_CHARACTERS = 100_000
ALWAYS_CHECKED = 20  # files
# File times are coarse, so a file this fresh can change again and keep its time.
SETTLING_SECONDS = 0.1
# After a search of the workspace, the next waits this many times as long as that one took.
PAUSE_FACTOR = 30
LONGEST_PAUSE = 1.0


class EnvFiles:
    """A change in the working directory, or to a secret file, is noticed at once. The rest is
    searched as often as costs little: every few milliseconds in a small project."""

    def __init__(self, root: Path) -> None:
        self._root, self._folders = root, {root}
        self._survey = Survey(root, may_hold_secrets, MAX_FOLDERS)
        self._read: dict[Path, float | None] = {}  # when each had changed. None: too lately
        self._checked: dict[Path, float | None] = {}
        self._found: tuple[Path, ...] = ()
        self._files: list[Path] = []
        self._due = 0.0

    def always_check(self, folders: list[Path]) -> None:
        if not self._folders.issuperset(folders):
            self._folders, self._due = self._folders.union(folders), 0

    def changed(self) -> Iterator[tuple[str, str]]:
        """Yield the path and the text of each file that is new or has changed."""
        if time.monotonic() < self._due and all(
            _changed_at(path) == when for path, when in self._checked.items()
        ):
            return
        began = time.thread_time()
        checked = {folder: _settled(_changed_at(folder)) for folder in self._folders}
        if (found := self._survey.take().secrets) != self._found:
            self._found, self._files = found, self._choose(found)
        for path in self._files:
            if (when := _changed_at(path)) != self._read.get(path):
                self._read[path] = _settled(when)
                yield str(path.relative_to(self._root)), read_start(path)
            if len(checked) <= ALWAYS_CHECKED and is_vault_name(path.name):
                checked[path] = self._read[path]
        pause = min((time.thread_time() - began) * PAUSE_FACTOR, LONGEST_PAUSE)
        self._checked, self._due = checked, time.monotonic() + pause

    def _choose(self, found: tuple[Path, ...]) -> list[Path]:
        """Secret files come first, and then the shallowest."""
        files = [path for path in found if is_configuration(str(path.relative_to(self._root)))]
        return sorted(files, key=lambda path: not is_vault_name(path.name))[:MAX_FILES]


def _settled(changed_at: float) -> float | None:
    return changed_at if abs(time.time() - changed_at) > SETTLING_SECONDS else None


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
