"""The variables that let ordinary tools work where the home folder is read-only."""

import os
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from neo_tui.repo.git import Git, GitError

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
# Each call home would be a question.
_QUIET = {
    "npm_config_update_notifier": "false",
    "npm_config_audit": "false",
    "PIP_DISABLE_PIP_VERSION_CHECK": "1",
    "DO_NOT_TRACK": "1",
    "NEXT_TELEMETRY_DISABLED": "1",
    "DOTNET_CLI_TELEMETRY_OPTOUT": "1",
    "CHECKPOINT_DISABLE": "1",
}


def for_tools(cache: Path, sealed: bool = False) -> dict[str, str]:
    env = _QUIET | installed_programs(_BROWSERS if sealed else _INSTALLED)
    env |= {name: str(cache / folder) for name, folder in _CACHES.items()}
    if sealed:  # Some tools give up on a settings file that exists but cannot be read.
        env |= {"GIT_CONFIG_GLOBAL": os.devnull, "XDG_CONFIG_HOME": str(cache / "config")}
    return env | {"UV_LINK_MODE": "copy"}  # No link spans two mounts.


def installed_programs(folders: Mapping[str, str] = _BROWSERS) -> dict[str, str]:
    """Return the variables that lead to those of the folders that are in the user's cache."""
    users = Path(os.getenv("XDG_CACHE_HOME") or Path.home() / ".cache")
    return {
        name: os.getenv(name, str(users / folder))
        for name, folder in folders.items()
        if name in os.environ or os.access(users / folder, os.F_OK)
    }


def for_proxy(port: int) -> dict[str, str]:
    lower = dict.fromkeys(("http_proxy", "https_proxy", "all_proxy"), f"http://127.0.0.1:{port}")
    lower["no_proxy"] = "localhost,127.0.0.1,::1,0.0.0.0"
    return lower | {name.upper(): value for name, value in lower.items()}


def for_git(root: Path, unignored: Sequence[Path], folder: Path) -> dict[str, str]:
    """Have git ignore hidden files, on top of the user's own list, which this setting replaces."""
    if not unignored:
        return {}
    names = [re.sub(r"[^\w/.-]", "?", str(path.relative_to(root))) for path in unignored]
    rules = b""
    with suppress(OSError):
        rules = _users_ignore_file(root).read_bytes()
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
def _users_ignore_file(root: Path) -> Path:
    # Only the user's own settings: a command may have written the repository's.
    with suppress(GitError):
        asked = ("--global", "--includes", "--path", "core.excludesFile")
        if named := Git(root).lines("config", *asked, may_miss=True):
            return root / named[0]
    return Path(os.getenv("XDG_CONFIG_HOME") or Path.home() / ".config", "git/ignore")
