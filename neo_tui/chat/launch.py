"""All that must be right before a chat opens. Light, since it runs before the first paint."""

from msgspec import Struct

from neo_tui.chat.commands import COMMANDS
from neo_tui.config.layers import Config, Values
from neo_tui.config.paths import Place
from neo_tui.phase.definitions import Phase, load_phases
from neo_tui.safety.trust import load_trusted_config


class Launch(Struct, frozen=True):
    config: Config
    phases: dict[str, Phase]
    flags: Values
    yolo: bool

    @classmethod
    def at(cls, place: Place, flags: Values | None = None, yolo: bool = False) -> "Launch":
        config = load_trusted_config(place, flags)
        return cls(config, load_phases(config, COMMANDS), flags or {}, yolo)

    @property
    def notices(self) -> list[str]:
        if not self.config.withheld:
            return []
        names = ", ".join(self.config.withheld)
        return [f"This repository sets {names}: ignored until you run `neo trust`."]
