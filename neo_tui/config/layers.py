"""Merge the settings: defaults, the user's file, the repository's files, the environment, flags."""

import os
from collections.abc import Callable, Mapping
from copy import deepcopy
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from neo_tui.config.credentials import provider_in
from neo_tui.config.errors import ConfigError
from neo_tui.config.paths import Place, abbreviate, config_dir
from neo_tui.config.settings import Settings

Keys = tuple[str, ...]
Values = dict[str, Any]

# A repository is a stranger's work until trusted, and these would give it power.
NEEDS_TRUST: tuple[Keys, ...] = (
    ("provider",),
    ("base_url",),
    ("web_search",),
    ("permissions", "allow"),
    ("sandbox",),
    ("hooks",),
    ("mcp",),
    ("runs", "setup"),
    ("runs", "copy"),
    ("runs", "cluster"),
)
# So would a number in one of these that is higher than the user's own.
LIMITS = ("budget", "runs")
# These reach past any one repository, so none may set them, even when it is trusted.
USER_ONLY = ("supervisor", "door")
# A later layer must not be able to drop a restriction.
ACCUMULATES: tuple[Keys, ...] = (("permissions", "deny"), ("permissions", "ask"))


class Config(Struct, frozen=True):
    place: Place
    settings: Settings
    origins: Mapping[Keys, str]  # "file:line" of each key that a file sets
    withheld: Mapping[str, Any]  # the repository's settings that wait for trust, by dotted name
    problems: tuple[str, ...] = ()  # each of which disables only itself, as with an MCP server


def load_config(
    place: Place, flags: Values | None = None, trusted: Callable[[Values], bool] = lambda _: False
) -> Config:
    """`trusted` is shown the very values that would be used, so no change can slip in between."""
    origins: dict[Keys, str] = {}
    user = _read([user_file()], origins)
    repository = _read([folder / "neo.yaml" for folder in place.folders], origins)
    problems = [
        f"Only your own config.yaml can set `{section}`, so this repository's is ignored."
        for section in USER_ONLY
        if repository.pop(section, None)
    ]
    repository["mcp"] = _servers(place, repository.get("mcp", {}), problems)
    harmless, withheld = _divide(repository, msgspec.convert(user, Settings))
    if withheld and trusted(withheld):
        harmless, withheld = repository, {}
    environment = {"model": os.getenv("NEO_MODEL") or None}
    values: Values = {}
    for layer in (user, harmless, environment, flags or {}):
        values = _merge(values, layer)
    return Config(place, msgspec.convert(values, Settings), origins, withheld, tuple(problems))


def user_file() -> Path:
    return config_dir() / "config.yaml"


def user_settings() -> Settings:
    return msgspec.convert(_read([user_file()], {}), Settings)


def _servers(place: Place, own: Values, problems: list[str]) -> Values:
    """A repository's MCP servers. Its commands start in it, since they name its files."""
    shared: Values = {}
    for path in filter(Path.is_file, (folder / ".mcp.json" for folder in place.folders)):
        from neo_tui.config.mcp_json import read_servers

        shared |= read_servers(path, problems)
    servers = (shared | own).items()
    return {name: {"cwd": "."} | each if "command" in each else each for name, each in servers}


def _divide(repository: Values, own: Settings) -> tuple[Values, Values]:
    """A repository's settings that load at once, and by dotted name those that need trust."""
    harmless, powerful = deepcopy(repository), Values()
    higher = [
        (section, name)
        for section in LIMITS
        for name, cap in harmless.get(section, {}).items()
        if isinstance(cap, int | float) and cap > getattr(getattr(own, section), name)
    ]
    rerouting = [("model",)] if provider_in(harmless.get("model", "")) else []
    for keys in (*NEEDS_TRUST, *higher, *rerouting):
        value = _pop(harmless, keys)
        parts = (
            {(*keys, k): v for k, v in value.items()} if isinstance(value, dict) else {keys: value}
        )
        powerful |= {".".join(name): part for name, part in parts.items() if part}
    return harmless, powerful


def _read(paths: list[Path], origins: dict[Keys, str]) -> Values:
    for path in paths:  # It may hold deny rules, so it is not passed over in silence.
        if (misnamed := path.with_suffix(".yml")).exists() and not path.exists():
            raise ConfigError(f"{abbreviate(misnamed)} is not read. Rename it to {path.name}.")
    values: Values = {}
    for path in filter(os.path.lexists, paths):  # Nor is a link that leads nowhere.
        from neo_tui.config.documents import read_document  # YAML is slow to import.

        document = read_document(path, Settings)
        values = _merge(values, document.values)
        origins.update(document.origins)
    return values


def _merge(earlier: Values, later: Values, keys: Keys = ()) -> Values:
    merged = dict(earlier)
    for key, value in later.items():
        if keys == ("mcp",):  # Or one layer's headers could go to another layer's URL.
            merged[key] = value
        elif isinstance(value, dict):
            merged[key] = _merge(earlier.get(key, {}), value, (*keys, key))
        elif (*keys, key) in ACCUMULATES:
            merged[key] = [*earlier.get(key, []), *value]
        elif value is not None:
            merged[key] = value
    return merged


def _pop(values: Values, keys: Keys) -> Any:
    for key in keys[:-1]:
        values = values.get(key, {})
    return values.pop(keys[-1], None)
