"""Read the git settings that decide which programs the user's own git would run."""

import os
import re
import shutil
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from neo_tui.repo.git import Git, GitError

# The settings whose value is a command line, or a repository that has hooks of its own.
CONNECTING = re.compile(
    r"core\.(sshcommand|askpass|gitproxy|alternaterefscommand)|credential\.(.+\.)?helper"
    r"|remote\..+\.(url|pushurl|uploadpack|receivepack)"
)
ON_FILES = re.compile(
    r"core\.fsmonitor|filter\..+\.(clean|smudge|process)|diff\.(external|.+\.(command|textconv))"
    r"|merge\..+\.driver|gpg\.(.+\.)?(program|defaultkeycommand)|trailer\..+\.(cmd|command)"
)


class Setting(NamedTuple):
    key: str
    value: str
    file: Path | None  # None: it comes from the environment


class GitConfig:
    """The settings of the repository at `root`, read once, when they are first needed."""

    def __init__(self, root: Path) -> None:
        self._root = root

    @cached_property
    def settings(self) -> list[Setting]:
        records: list[str] = []
        with suppress(GitError):  # The user's own git would fail on these settings too.
            records = Git(self._root).records("config", "--list", "--show-origin")
        found = []
        for origin, entry in zip(records[::2], records[1::2], strict=True):
            key, _, value = entry.partition("\n")
            if origin.startswith("file:"):
                found.append(Setting(key, value, self._root / origin.removeprefix("file:")))
            elif (key, value) != ("core.hookspath", os.devnull):  # `Git` itself adds that one.
                found.append(Setting(key, value, None))
        return found

    def get(self, key: str) -> str | None:
        return next((each.value for each in reversed(self.settings) if each.key == key), None)

    def paths_in(self, keys: re.Pattern[str]) -> list[Path]:
        """Return what exists in the work tree, of all that the matching settings name."""
        values = " ".join(each.value for each in self.settings if keys.fullmatch(each.key))
        # What follows a variable or a substitution, as in "$(pwd)/x.sh", is taken as relative.
        values = re.sub(r"(\)|\$\{?\w+\}?)\"?/|file://", " ", values)
        words = re.findall(r"[^\s\"'!=;|&()]+", values)
        words += filter(None, [shutil.which(word) for word in words])
        paths = (Path(os.path.normpath(self._root / os.path.expanduser(it))) for it in words)  # noqa: PTH111
        return [path for path in paths if self._root in path.parents and os.path.lexists(path)]
