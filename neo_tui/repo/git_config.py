"""Read the git settings that decide which programs the user's own git would run."""

import os
import re
import shutil
from collections.abc import Collection
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from neo_tui.config.paths import real_path
from neo_tui.config.programs import trusted_path
from neo_tui.repo.git import Git, GitError

# The settings whose value is a command line, or a repository that has hooks of its own.
CONNECTION_COMMAND_KEYS = re.compile(
    r"core\.(sshcommand|askpass|gitproxy|alternaterefscommand)|credential\.(.+\.)?helper"
    r"|remote\..+\.(url|pushurl|uploadpack|receivepack)"
)
FILE_COMMAND_KEYS = re.compile(
    r"core\.fsmonitor|filter\..+\.(clean|smudge|process)|diff\.(external|.+\.(command|textconv))"
    r"|merge\..+\.driver|gpg\.(.+\.)?(program|defaultkeycommand)|trailer\..+\.(cmd|command)"
)


class GitSetting(NamedTuple):
    key: str
    value: str
    file: Path | None  # None: it comes from the environment


class GitConfig:
    """The settings of the repository at `root`, read once, when they are first needed."""

    def __init__(self, root: Path) -> None:
        self._root = root

    @cached_property
    def settings(self) -> list[GitSetting]:
        records: list[str] = []
        with suppress(GitError):  # The user's own git would fail on these settings too.
            records = Git(self._root).records("config", "--list", "--show-origin")
        found = []
        for origin, entry in zip(records[::2], records[1::2], strict=True):
            key, _, value = entry.partition("\n")
            if origin.startswith("file:"):
                found.append(GitSetting(key, value, self._root / origin.removeprefix("file:")))
            elif (key, value) != ("core.hookspath", os.devnull):  # `Git` itself adds that one.
                found.append(GitSetting(key, value, None))
        return found

    def get(self, key: str) -> str | None:
        return next((each.value for each in reversed(self.settings) if each.key == key), None)

    def paths_in(self, keys: re.Pattern[str], search_path: str | None = None) -> list[Path]:
        """Return the files and repositories of the work tree that the matching settings name."""
        values = " ".join(each.value for each in self.settings if keys.fullmatch(each.key))
        # What follows a variable or a substitution, as in "$(pwd)/x.sh", is taken as relative.
        values = re.sub(r"(\)|\$\{?\w+\}?)\"?/|file://", " ", values)
        words = re.findall(r"[^\s\"'!=;|&()]+", values)
        words += filter(None, [shutil.which(word, path=search_path) for word in words])
        paths = (Path(os.path.normpath(self._root / os.path.expanduser(it))) for it in words)  # noqa: PTH111
        return [
            path
            for path in paths
            if self._root in path.parents
            and any(map(os.path.isfile, (path, path / "HEAD", path / ".git/HEAD")))
        ]


def require_safe_connection(root: Path) -> None:
    """Refuse a push or a fetch of neo's own that would run a file which commands can write."""
    if named := GitConfig(root).paths_in(CONNECTION_COMMAND_KEYS, trusted_path()):
        raise GitError(
            f"To connect, git would use {named[0].relative_to(root)}, which the model can change. "
            "Move that out of the repository, and name its new place in git's config."
        )


def require_unchanged_programs(root: Path, changed: Collection[str]) -> None:
    """Refuse a merge that changes a filter, a driver or a setting which git would use at once."""
    config = GitConfig(root)
    used = {
        *config.paths_in(FILE_COMMAND_KEYS),
        *(each.file for each in config.settings if each.file),
    }
    used = {way for path in used for way in (Path(os.path.normpath(path)), real_path(path))}
    if name := next((name for name in sorted(changed) if root / name in used), None):
        raise GitError(
            f"Nothing was merged: the run changed {name}, which your git runs or obeys as it "
            "merges. Read that change, and then merge the run's branch with git itself."
        )
