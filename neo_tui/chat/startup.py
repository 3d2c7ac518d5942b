"""Load and check the settings that a chat starts with. This runs before the first paint."""

import math
from collections.abc import Mapping

from msgspec import Struct

from neo_tui.chat.commands import RESERVED_NAMES
from neo_tui.config.layers import Config, Values, fingerprint, user_settings
from neo_tui.config.paths import Project
from neo_tui.phase.definitions import Phase, load_phases
from neo_tui.safety.trust import is_trusted, load_trusted_config
from neo_tui.skill.definitions import Skill


class StartupOptions(Struct, frozen=True):
    config: Config
    phases: dict[str, Phase]
    flags: Values
    yolo: bool
    budget_usd: float = math.inf  # for the chat and its subagents

    @classmethod
    def at(
        cls, project: Project, flags: Values | None = None, yolo: bool = False
    ) -> "StartupOptions":
        config = load_trusted_config(project, flags)
        return cls(config, load_phases(config, RESERVED_NAMES), flags or {}, yolo)

    @property
    def notices(self) -> list[str]:
        if not self.config.withheld:
            return []
        names = ", ".join(self.config.withheld)
        return [f"This repository sets {names}: ignored until you run `neo trust`."]

    def pipeline_overrides(self, skills: Mapping[str, Skill]) -> dict[str, dict[str, str]]:
        """Return what needs trust, by name, for a phase or a skill to take a pipeline's `/name`.

        Whoever types `/review-pr` relies on a sealed run, and would get a turn of this chat.
        """
        from neo_tui.runs.pipeline.registry import PipelineRegistry

        found = {}
        for name in PipelineRegistry(self.config.project).known_names:
            if name in self.config.settings.phases and name not in user_settings().phases:
                kind, text = "phases", self.phases[name].prompt
            elif name in skills and name not in self.phases and skills[name].source == "repository":
                kind, text = "skills", skills[name].body
            else:
                continue
            found[name] = {f"{kind}.{name}": f"replaces the pipeline {name} ({fingerprint(text)})"}
        return found

    def untrusted_overrides(self, skills: Mapping[str, Skill]) -> list[str]:
        wanted = self.pipeline_overrides(skills)
        return [name for name in wanted if not is_trusted(self.config.project, wanted[name])]

    def notices_for(self, skills: Mapping[str, Skill]) -> list[str]:
        kept = [
            f"This repository has its own /{name}. Until you run `neo trust`, that name starts "
            "the pipeline."
            for name in self.untrusted_overrides(skills)
        ]
        return [*self.notices, *kept]
