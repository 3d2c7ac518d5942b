"""Find and parse roles: each is a YAML file beside a Markdown prompt of the same name."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Literal

import msgspec


class _RoleFile(msgspec.Struct, frozen=True):
    description: str
    tools: tuple[str, ...]
    model: str | None = None
    sandbox: Literal["readonly", "writable"] = "readonly"


@dataclass(frozen=True)
class Role:
    name: str
    description: str
    prompt: str
    tools: tuple[str, ...]
    model: str | None  # None: the model of whoever starts it
    read_only: bool


@cache
def load_roles() -> dict[str, Role]:
    paths = sorted(Path(__file__).with_name("builtin").glob("*.yml"))
    return {path.stem: _read(path) for path in paths}


def _read(path: Path) -> Role:
    from neo_tui.config.documents import read_document

    file = msgspec.convert(read_document(path, _RoleFile).values, _RoleFile)
    prompt = path.with_suffix(".md").read_text("utf-8")
    read_only = file.sandbox == "readonly"
    return Role(path.stem, file.description, prompt, file.tools, file.model, read_only)
