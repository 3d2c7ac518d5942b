"""The temporary and cache folders of sandboxed commands, and the environment variables that let
ordinary tools work there.
"""

import fcntl
import os
import re
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from neo_tui.config.errors import NeoError
from neo_tui.config.paths import Project, abbreviate, cache_dir, delete_folder, real_path
from neo_tui.repo.git import Git, GitError
from neo_tui.safety.clone_project import is_sealed, sealed_cache
from neo_tui.safety.trust import repository_key

LOCK_GRACE_SECONDS = 60  # for another chat to lock the folder that it has just made

_CACHES = {
    "XDG_CACHE_HOME": "xdg",
    "PIP_CACHE_DIR": "pip",
    "UV_CACHE_DIR": "uv",
    "npm_config_cache": "npm",
    "YARN_CACHE_FOLDER": "yarn",
    "YARN_GLOBAL_FOLDER": "yarn-global",
    "BUN_INSTALL_CACHE_DIR": "bun",
    "DENO_DIR": "deno",
    "CARGO_HOME": "cargo",
    "GOCACHE": "go-build",
    "GOPATH": "go",
    "GOMODCACHE": "go/pkg/mod",
    "GRADLE_USER_HOME": "gradle",
    "NUGET_PACKAGES": "nuget",
    "CCACHE_DIR": "ccache",
}
# Installed programs that live in the user's cache, and would be lost when it moves.
_BROWSERS = {"PLAYWRIGHT_BROWSERS_PATH": "ms-playwright", "CYPRESS_CACHE_FOLDER": "Cypress"}
_INSTALLED = _BROWSERS | {"POETRY_VIRTUALENVS_PATH": "pypoetry/virtualenvs"}
# Each telemetry request would prompt the user.
_NO_TELEMETRY = {
    "npm_config_update_notifier": "false",
    "npm_config_audit": "false",
    "PIP_DISABLE_PIP_VERSION_CHECK": "1",
    "DO_NOT_TRACK": "1",
    "NEXT_TELEMETRY_DISABLED": "1",
    "DOTNET_CLI_TELEMETRY_OPTOUT": "1",
    "CHECKPOINT_DISABLE": "1",
}


class ScratchFolders:
    """A chat's temporary and cache folders. They are not created until the first command."""

    def __init__(self, project: Project) -> None:
        top = real_path(cache_dir())
        self.cache = top / "packages" / repository_key(project)
        self._is_sealed = is_sealed(project)
        if self._is_sealed:  # Untrusted code's cache must not reach any other build.
            self.cache = sealed_cache(project.root)
        self.own = top / "chats" / os.urandom(4).hex()  # Commands cannot write here.
        self.temp = self.own / "tmp"
        self._lock: int | None = None

    def make(self) -> None:
        try:
            for folder in (*reversed(self.own.parents[:3]), self.own, self.temp):
                folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            if self._is_sealed:
                self.cache.mkdir(exist_ok=True)
            elif not self.cache.exists():
                self._make_cache()
            if self._lock is None:
                self._lock = os.open(self.own, os.O_RDONLY)
                fcntl.flock(self._lock, fcntl.LOCK_SH)
                _remove_stale_folders(self.own.parent)
        except OSError as error:
            raise NeoError(f"Cannot write {abbreviate(cache_dir())}: {error.strerror}.") from None

    def remove(self) -> None:
        if self._lock is not None:
            delete_folder(self.own)
            os.close(self._lock)
            self._lock = None

    def _make_cache(self) -> None:
        """Create the cache, with a link to Cargo's settings, which it keeps beside downloads."""
        (self.cache / "cargo").mkdir(parents=True, exist_ok=True)
        settings = Path(os.getenv("CARGO_HOME") or Path.home() / ".cargo", "config.toml")
        with suppress(FileExistsError):
            (self.cache / "cargo/config.toml").symlink_to(settings)


def _remove_stale_folders(chats: Path) -> None:
    """Remove what killed chats have left."""
    for folder in chats.iterdir():
        with suppress(OSError):
            descriptor = os.open(folder, os.O_RDONLY)
            try:
                if time.time() - os.fstat(descriptor).st_mtime > LOCK_GRACE_SECONDS:
                    fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    delete_folder(folder)
            finally:
                os.close(descriptor)


def tool_variables(cache: Path, sealed: bool = False) -> dict[str, str]:
    env = _NO_TELEMETRY | cached_program_variables(_BROWSERS if sealed else _INSTALLED)
    env |= {name: str(cache / folder) for name, folder in _CACHES.items()}
    if sealed:  # Some tools give up on a settings file that exists but cannot be read.
        env |= {"GIT_CONFIG_GLOBAL": os.devnull, "XDG_CONFIG_HOME": str(cache / "config")}
    return env | {"UV_LINK_MODE": "copy"}  # Hard links cannot cross mounts.


def cached_program_variables(folders: Mapping[str, str] = _BROWSERS) -> dict[str, str]:
    """Return the variables that point to whichever of these folders the user's cache has."""
    users = Path(os.getenv("XDG_CACHE_HOME") or Path.home() / ".cache")
    return {
        name: os.getenv(name, str(users / folder))
        for name, folder in folders.items()
        if name in os.environ or os.access(users / folder, os.F_OK)
    }


def proxy_variables(port: int) -> dict[str, str]:
    lower = dict.fromkeys(("http_proxy", "https_proxy", "all_proxy"), f"http://127.0.0.1:{port}")
    lower["no_proxy"] = "localhost,127.0.0.1,::1,0.0.0.0"
    return lower | {name.upper(): value for name, value in lower.items()}


def git_ignore_variables(root: Path, unignored: Sequence[Path], folder: Path) -> dict[str, str]:
    """Return variables that make git ignore hidden files as well as the user's global list."""
    names = [re.sub(r"[^\w/.-]", "?", str(path.relative_to(root))) for path in unignored]
    rules = b""
    with suppress(OSError):
        rules = _global_ignore_file(root).read_bytes()
    rules += os.fsencode("".join(f"\n/{name}" for name in names))
    file = folder / f"ignore-{hash(rules):x}"
    if not file.exists():
        file.write_bytes(rules)
    count = int(os.getenv("GIT_CONFIG_COUNT") or 0)
    return {
        "GIT_CONFIG_COUNT": str(count + 1),
        f"GIT_CONFIG_KEY_{count}": "core.excludesFile",
        f"GIT_CONFIG_VALUE_{count}": str(file),
    }


@lru_cache(maxsize=4)
def _global_ignore_file(root: Path) -> Path:
    # Only the user's own settings: a command may have written the repository's.
    with suppress(GitError):
        asked = ("--global", "--includes", "--path", "core.excludesFile")
        if named := Git(root).lines("config", *asked, may_miss=True):
            return root / named[0]
    return Path(os.getenv("XDG_CONFIG_HOME") or Path.home() / ".config", "git/ignore")
