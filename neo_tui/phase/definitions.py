"""The four built-in phases, and what settings add to them or change."""

import re
from collections.abc import Collection
from pathlib import Path

from msgspec import Struct
from msgspec.structs import asdict, replace

from neo_tui.config.errors import ConfigError, suggest
from neo_tui.config.layers import READ_ONLY_PHASES, Config

NAME = re.compile(r"[a-z0-9_-]+")

_BUILT_IN = (
    ("design", "Settle how a change should work, and what done means"),
    ("plan", "Break the work into small ordered tasks, each with its check"),
    ("build", "Implement, test, simplify, and end with evidence"),
    ("review", "Review and improve a branch, with a fresh second opinion"),
)


class Phase(Struct, frozen=True):
    name: str
    description: str
    prompt: str
    read_only: bool = False


def load_phases(config: Config, reserved: Collection[str]) -> dict[str, Phase]:
    """By name: the built-in ones first, then those that settings add."""
    prompts = Path(__file__).with_name("prompts")
    phases = {
        name: Phase(
            name, description, (prompts / f"{name}.md").read_text("utf-8"), name in READ_ONLY_PHASES
        )
        for name, description in _BUILT_IN
    }
    for name, settings in config.settings.phases.items():
        fields = {key: value for key, value in asdict(settings).items() if value not in (None, "")}
        phase = replace(phases.get(name, Phase(name, "", "")), **fields)
        if problem := _problem(phase, phases, reserved):
            raise ConfigError(f"{config.origins['phases', name]}: phase `{name}` {problem}")
        phases[name] = phase
    return phases


def _problem(phase: Phase, known: Collection[str], reserved: Collection[str]) -> str | None:
    if not NAME.fullmatch(phase.name):
        tidy = "-".join(NAME.findall(phase.name.lower()))
        return "must be named with a-z, 0-9, - and _ only." + (f" Try `{tidy}`." if tidy else "")
    if phase.name in reserved:
        return f"has the name of the command /{phase.name}. Choose another."
    if not phase.prompt.strip():
        return "needs a `prompt`." + suggest(phase.name, set(known) - {phase.name})
    return None
