"""Which of a repository's powerful settings the person has seen and agreed to, by their content."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from neo_tui.config.layers import Config, Values, load_config
from neo_tui.config.paths import Place, config_dir, write_private


def load_trusted_config(place: Place, flags: Values | None = None) -> Config:
    config = load_config(place, flags, lambda asked: is_trusted(place, asked))
    return _without_bad_servers(config) if config.settings.mcp else config


def is_trusted(place: Place, settings: Mapping[str, Any]) -> bool:
    return set(listed(settings)) <= _agreed(place)


def listed(settings: Mapping[str, Any]) -> list[str]:
    """One line each, and in ASCII, so that nothing in them can hide from the person."""
    return [f"{name}: {json.dumps(value, sort_keys=True)}" for name, value in settings.items()]


def trust(place: Place, settings: Mapping[str, Any]) -> None:
    """Adds to what was agreed before, since branches and folders differ in their settings."""
    lines = sorted(_agreed(place).union(listed(settings)))
    write_private(_file(place), "".join(f"{line}\n" for line in lines).encode())


def distrust(place: Place) -> None:
    _file(place).unlink(missing_ok=True)


def _without_bad_servers(config: Config) -> Config:
    """At once, so that a secret that is spelt out is never saved with a run."""
    from neo_tui.safety.server_entries import fault_of

    servers, problems = {}, list(config.problems)
    for name, server in config.settings.mcp.items():
        if fault := fault_of(name, server):
            problems.append(f"The MCP server {name} is off: {fault}")
        else:
            servers[name] = server
    settings = msgspec.structs.replace(config.settings, mcp=servers)
    return replace(config, settings=settings, problems=tuple(problems))


def _agreed(place: Place) -> set[str]:
    path = _file(place)
    return set(path.read_text("utf-8", "replace").splitlines()) if path.exists() else set()


def _file(place: Place) -> Path:
    return (
        config_dir() / "trust" / f"{hashlib.sha256(bytes(place.repository)).hexdigest()[:16]}.txt"
    )
