"""What neo knows of a model from its name, without asking the server."""

import re
from dataclasses import dataclass

ALIASES = {
    "opus": "claude-opus-5-6",
    "sonnet": "claude-sonnet-5-6",
    "haiku": "claude-haiku-5-5",
}
_CLAUDE_VERSION = re.compile(r"claude-[a-z]+-(\d+)(?:-(\d{1,2})\b)?")


@dataclass(frozen=True)
class Model:
    id: str
    max_output: int
    thinks: bool  # takes adaptive thinking and an effort

    @classmethod
    def named(cls, name: str) -> "Model":
        id = ALIASES.get(name.lower(), name)
        found = _CLAUDE_VERSION.search(id)
        version = (int(found[1]), int(found[2] or 0)) if found else (0, 0)
        return cls(id, 64_000 if version >= (4, 5) else 8_192, thinks=version >= (4, 6))
