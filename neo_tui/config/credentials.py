"""The model's API key: from the environment, else from a file that only its owner can read."""

import os
from pathlib import Path

from neo_tui.config.paths import config_dir, write_private

KEY_PREFIX = "sk-ant-"


def key_file() -> Path:
    return config_dir() / "anthropic.key"


def find_key() -> str | None:
    key = os.environ.get("ANTHROPIC_API_KEY", "").strip()
    if not key and key_file().is_file():
        key = key_file().read_text("utf-8-sig", "replace").strip()
    return key or None


def looks_like_key(text: str) -> bool:
    return text.strip().startswith(KEY_PREFIX) and len(text.split()) == 1


def save_key(key: str) -> None:
    write_private(key_file(), key.strip().encode() + b"\n")
