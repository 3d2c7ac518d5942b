"""Where neo's own files and the user's credentials are kept."""

import os
from collections.abc import Iterable
from pathlib import Path

from neo_tui.config.paths import cache_dir, config_dir, data_dir, real

_IN_HOME = (
    *(".ssh", ".gnupg", ".password-store", ".pki", ".1password", ".vault-token"),
    *(".aws", ".azure", ".oci", ".kube", ".docker", ".ray"),
    *(".netrc", ".git-credentials", ".npmrc", ".pypirc", ".pgpass", ".my.cnf"),
    *(".cargo/credentials", ".cargo/credentials.toml", ".gem/credentials"),
    ".terraform.d/credentials.tfrc.json",
    *(".m2/settings.xml", ".gradle/gradle.properties", ".cache/huggingface/token"),
    *(".claude.json", ".claude/.credentials.json", ".codex/auth.json", ".gemini"),
    *(".bash_history", ".zsh_history", ".psql_history", ".local/share/fish/fish_history"),
    *(".mozilla", ".thunderbird", ".local/share/keyrings", ".local/share/kwalletd"),
    *("Library/Keychains", "Library/Cookies", "Library/Application Support/Firefox"),
    "Library/Application Support/Google/Chrome",
)
_IN_CONFIG = (
    *("gh", "glab-cli", "hub", "git/credentials", "gcloud", "doctl", "op", "rclone", "sops"),
    *("github-copilot", "containers/auth.json", "google-chrome", "chromium", "BraveSoftware"),
)


def own_folders() -> list[Path]:
    folders = (config_dir(), data_dir(), cache_dir())
    return [real(folder) for folder in folders]


def credential_paths() -> list[Path]:
    """Those that exist, with symlinks resolved."""
    home = Path.home()
    config = os.getenv("XDG_CONFIG_HOME") or f"{home}/.config"
    names = [*(f"{home}/{name}" for name in _IN_HOME), *(f"{config}/{name}" for name in _IN_CONFIG)]
    return [real(name) for name in names if os.access(name, os.F_OK)]


def without_private(folder: Path, names: Iterable[str]) -> list[str]:
    """Leave to search a folder is no leave to search the private ones beneath it."""
    private = (*own_folders(), *credential_paths())
    below = tuple(f"{path.relative_to(folder)}/" for path in private if folder in path.parents)
    return [name for name in names if not f"{name}/".startswith(below)]
