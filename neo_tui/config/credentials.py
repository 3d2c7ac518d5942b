"""Each provider's API key: from the environment, else from a file that only its owner can read."""

import os
import re
from pathlib import Path

from neo_tui.config.paths import config_dir, write_private
from neo_tui.config.services import SERVICES


def key_variable(provider: str) -> str:
    return f"{provider.upper()}_API_KEY"


def key_file(provider: str = "anthropic") -> Path:
    return config_dir() / f"{provider}.key"


def key_files() -> list[Path]:
    return [key_file(provider) for provider in SERVICES]


def find_key(provider: str = "anthropic") -> str | None:
    key = os.environ.get(key_variable(provider), "").strip()
    if not key and key_file(provider).is_file():
        key = key_file(provider).read_text("utf-8-sig", "replace").strip()
    return key or None


def looks_like_key(text: str) -> bool:
    return len(text.split()) == 1 and _issuer(text) is not None


def save_key(key: str) -> str:
    """Returns the provider whose key it is."""
    provider = _issuer(key) or "anthropic"
    write_private(key_file(provider), key.strip().encode() + b"\n")
    return provider


def provider_in(model: str) -> str | None:
    """The provider that a model's name opens with. Such a name picks whose key is used."""
    first, *rest = re.split("[/:]", model.lower(), maxsplit=1)
    return first if rest and first in SERVICES else None


def _issuer(key: str) -> str | None:
    issuers = (name for name, its in SERVICES.items() if key.strip().startswith(its.key_prefixes))
    return next(issuers, None)
