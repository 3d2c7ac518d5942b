"""Merge the settings: defaults, the user's file, the repository's files, the environment, flags."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

from neo_tui.config.paths import Place, config_dir
from neo_tui.config.settings import Settings

Keys = tuple[str, ...]
Values = dict[str, Any]

# A repository is a stranger's work until trusted, and these would give it power.
NEEDS_TRUST: tuple[Keys, ...] = (("base_url",), ("permissions", "allow"), ("sandbox",), ("hooks",))
# A later layer must not be able to drop a restriction.
ACCUMULATES: tuple[Keys, ...] = (("permissions", "deny"), ("permissions", "ask"))
ENVIRONMENT = {"ANTHROPIC_BASE_URL": "base_url", "NEO_MODEL": "model"}


@dataclass(frozen=True)
class Config:
    place: Place
    settings: Settings
    origins: Mapping[Keys, str]  # "file:line" of each key that a file sets
    withheld: Mapping[str, Any]  # the repository's settings that wait for trust, by dotted name


def load_config(place: Place, flags: Values | None = None) -> Config:
    origins: dict[Keys, str] = {}
    user = _read([config_dir() / "config.yaml"], origins)
    repository = _read([folder / "neo.yaml" for folder in place.folders], origins)
    withheld = {".".join(keys): value for keys in NEEDS_TRUST if (value := _pop(repository, keys))}
    environment = {key: os.environ[name] for name, key in ENVIRONMENT.items() if os.getenv(name)}
    values: Values = {}
    for layer in (user, repository, environment, flags or {}):
        values = _merge(values, layer)
    return Config(place, msgspec.convert(values, Settings), origins, withheld)


def _read(paths: list[Path], origins: dict[Keys, str]) -> Values:
    values: Values = {}
    for path in filter(Path.exists, paths):
        from neo_tui.config.documents import read_document  # YAML is slow to import.

        document = read_document(path, Settings)
        values = _merge(values, document.values)
        origins.update(document.origins)
    return values


def _merge(earlier: Values, later: Values, keys: Keys = ()) -> Values:
    merged = dict(earlier)
    for key, value in later.items():
        if isinstance(value, dict):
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
