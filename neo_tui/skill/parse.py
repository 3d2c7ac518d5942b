"""Read a skill: Markdown, with or without YAML front matter, as people really write it."""

import json
import re
from pathlib import Path
from typing import Any

from msgspec import Struct

from neo_tui.config.errors import ConfigError
from neo_tui.config.text_files import read_text
from neo_tui.config.wording import one_line

MAX_BYTES = 500_000
MAX_FRONT_MATTER = 20_000  # characters: YAML is slow to read
NAME = re.compile(r"\w[\w:-]*")

_FRONT_MATTER = re.compile(r"\s*---[ \t]*\n(.*?)^---[ \t]*$", re.DOTALL | re.MULTILINE)
_BARE_VALUE = re.compile(r"^([\w-]+):[ \t\xa0]+([^\s\"'|>].*(?:\n[ \t]+\S.*)*)", re.MULTILINE)


class Skill(Struct, frozen=True):
    name: str
    description: str
    body: str
    path: Path
    source: str  # bundled, user or repository
    for_model: bool = True

    def render(self, arguments: str = "") -> str:
        body = self.body.replace("$ARGUMENTS", arguments)
        return f'<skill name="{self.name}" folder="{self.path.parent}">\n{body}\n</skill>'


def read_skill(path: Path, default_name: str, source: str) -> Skill:
    text = read_text(path, MAX_BYTES)
    fields: dict[str, str] = {}
    if found := _FRONT_MATTER.match(text):
        fields, text = _fields(found[1]), text[found.end() :]
    elif text.lstrip().startswith("---"):
        raise ConfigError("its front matter has no closing ---")
    if not (body := text.strip()):
        raise ConfigError("it has no instructions")
    name = "-".join((fields.get("name") or default_name).lower().split())
    if not NAME.fullmatch(name):
        raise ConfigError(f"its name {name!r} may hold only letters, digits, - and _")
    description = one_line(fields.get("description") or body.splitlines()[0].lstrip("# "), 1024)
    hidden = fields.get("disable-model-invocation", "").lower() in ("true", "yes")
    return Skill(name, description, body, path, source, for_model=not hidden)


def _fields(source: str) -> dict[str, str]:
    import yaml

    def quoted(found: re.Match[str]) -> str:
        return f"{found[1]}: {json.dumps(' '.join(found[2].split()), ensure_ascii=False)}"

    if len(source) > MAX_FRONT_MATTER:
        raise ConfigError(f"its front matter is over {MAX_FRONT_MATTER:,} characters")
    # Other tools take `description: Ship it: test first`, which is not YAML until it is quoted.
    for attempt in (source, _BARE_VALUE.sub(quoted, source)):
        try:
            fields: Any = yaml.load(attempt, yaml.BaseLoader) or {}
        except (yaml.YAMLError, RecursionError):
            continue
        if isinstance(fields, dict):
            return {key.lower(): value for key, value in fields.items() if isinstance(value, str)}
    raise ConfigError("its front matter is not `key: value` lines")
