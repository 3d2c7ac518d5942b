"""What neo knows of a model from its name, without asking the server."""

import re

from msgspec import Struct

from neo_tui.config.services import ALIASES as ALIASES
from neo_tui.config.services import SERVICES
from neo_tui.providers import prices

_CLAUDE_VERSION = re.compile(r"claude-[a-z]+-(\d+)(?:[-.](\d{1,2})\b)?")
_REASONS = re.compile(r"(^|/)(gpt-[5-9](?!.*chat)|o[3-9]|gemini-(2\.5|[3-9]|.*latest))")


class Model(Struct, frozen=True):
    id: str
    provider: str = "anthropic"
    compatible: bool = False  # on a server that only borrows OpenAI's protocol
    free: bool = False
    searches: int = 0  # the most that one request may make

    @classmethod
    def named(cls, name: str, provider: str = "anthropic") -> "Model":
        tiers = dict(zip(ALIASES, SERVICES[provider].tiers, strict=False))
        return cls(tiers.get(name.lower(), name), provider)

    @property
    def is_claude(self) -> bool:
        return "claude" in self.id

    @property
    def thinks(self) -> bool:
        """Whether it can be asked to reason, and given an effort."""
        return self._claude_version >= (4, 6) or (
            SERVICES[self.provider].sdk == "openai" and bool(_REASONS.search(self.id))
        )

    @property
    def max_output(self) -> int:
        return 64_000 if self.thinks or self._claude_version >= (4, 5) else 8_192

    @property
    def listing(self) -> prices.Listing:
        price_list = SERVICES[self.provider].price_list
        if price_list and not self.compatible:
            return prices.listing(self.id, price_list)
        return prices.FREE if self.free else prices.Listing()

    @property
    def _claude_version(self) -> tuple[int, int]:
        found = _CLAUDE_VERSION.search(self.id)
        return (int(found[1]), int(found[2] or 0)) if found else (0, 0)
