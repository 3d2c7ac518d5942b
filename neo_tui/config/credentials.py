"""Each provider's API key: from the environment, else from a file that only its owner can read."""

import os
import re
from pathlib import Path
from urllib.parse import quote

from neo_tui.config.paths import config_dir, write_private
from neo_tui.config.providers import PROVIDERS


def key_variable(provider: str) -> str:
    return f"{provider.upper()}_API_KEY"


def key_file(provider: str = "anthropic", server: str | None = None) -> Path:
    """Return where a pasted key is kept: for the provider's own server, or for this other one."""
    suffix = f"@{quote(server, safe='')}" if server else ""
    return config_dir() / f"{provider}{suffix}.key"


def key_files() -> list[Path]:
    return [*map(key_file, PROVIDERS), *config_dir().glob("*@*.key")]


def find_key(provider: str = "anthropic", server: str | None = None) -> str | None:
    key, file = os.environ.get(key_variable(provider), "").strip(), key_file(provider, server)
    if not key and file.is_file():
        key = file.read_text("utf-8-sig", "replace").strip()
    return key or None


def looks_like_key(text: str) -> bool:
    return len(text.split()) == 1 and provider_of_key(text) is not None


def save_key(key: str, server: str | None = None) -> Path:
    file = key_file(provider_of_key(key) or "anthropic", server)
    write_private(file, key.strip().encode() + b"\n")
    return file


def provider_of_model(model: str) -> str | None:
    """Return the provider that prefixes a model's name, if any. It decides which key is used."""
    first, *rest = re.split("[/:]", model.lower(), maxsplit=1)
    return first if rest and first in PROVIDERS else None


def provider_of_key(key: str) -> str | None:
    issuers = (name for name, its in PROVIDERS.items() if key.strip().startswith(its.key_prefixes))
    return next(issuers, None)
