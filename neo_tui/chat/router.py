"""Decide what a typed line means: a command, a phase, a skill, a pipeline, the shell or prose."""

import os
import re
from collections.abc import Callable, Collection, Mapping

from msgspec import Struct

from neo_tui.chat.commands import COMMANDS
from neo_tui.config.errors import UsageError, did_you_mean
from neo_tui.config.providers import looks_like_key
from neo_tui.phase.definitions import Phase, expand_phase, format_label
from neo_tui.skill.definitions import Skill

_SLASH = re.compile(r"\s*/(\w[\w:-]*)(?:\s+(.*))?", re.DOTALL)
_TOKEN = re.compile(r"(?:\A/[\w:-]*|(?<!\S)[$@]\S*)\Z")
_SKILL_MENTION = re.compile(r"(?<![\w$])\$(\w(?:[\w:-]*\w)?)")


class CommandInput(Struct, frozen=True):
    name: str
    arguments: str


class ShellInput(Struct, frozen=True):
    command: str


class TurnInput(Struct, frozen=True):
    """A message for the model."""

    typed: str
    text: str
    label: str = ""
    read_only: bool = False

    @property
    def is_prose(self) -> bool:
        return self.text == self.typed


def token_before_cursor(cursor_text: str) -> str:
    """Return the word to complete, given the text up to the cursor, or an empty string."""
    found = _TOKEN.search(cursor_text, max(0, len(cursor_text) - 300))
    return found[0] if found and not cursor_text.startswith("!") else ""


def parse_slash_command(typed: str) -> CommandInput | None:
    """Parse a line that starts with `/name`. A path such as `/etc/hosts` gives None."""
    found = _SLASH.fullmatch(typed)
    return CommandInput(found[1].lower(), (found[2] or "").rstrip()) if found else None


def is_command_or_key(typed: str) -> bool:
    """Return whether a line is a native command, a `!command` or an API key.

    Such a line is never used as an answer or a nudge.
    """
    command = parse_slash_command(typed)
    return (
        command.name in COMMANDS
        if command
        else bool(_parse_shell_command(typed)) or looks_like_key(typed)
    )


def _parse_shell_command(typed: str) -> str:
    return typed[1:].strip() if typed.startswith("!") else ""


class Router(Struct, frozen=True):
    native: Collection[str]
    phases: Mapping[str, Phase]
    skills: Mapping[str, Skill]
    pipelines: Callable[[], Collection[str]] = tuple  # lazy, since it reads the disk
    untrusted: Callable[[], Collection[str]] = tuple  # pipelines with an untrusted override

    def route(self, typed: str) -> CommandInput | ShellInput | TurnInput:
        if line := _parse_shell_command(typed):
            return ShellInput(line)
        if command := parse_slash_command(typed):
            name, arguments = command.name, command.arguments
            if name in self.native:
                return command
            if name in self.untrusted():
                return CommandInput("run", f"{name} {arguments}")
            if phase := self.phases.get(name):
                text = self._with_skills(expand_phase(phase, arguments), arguments)
                return TurnInput(typed, text, format_label(name), phase.read_only)
            if skill := self.skills.get(name):
                request = arguments if "$ARGUMENTS" not in skill.body else ""
                text = f"{skill.render(arguments)}\n\n{request or 'Follow this skill now.'}"
                return TurnInput(typed, self._with_skills(text, arguments), format_label(name))
            if name in (pipelines := self.pipelines()):
                return CommandInput("run", f"{name} {arguments}")
            nearest = did_you_mean(
                name, [*self.native, *self.phases, *self.skills, *pipelines], "/"
            )
            if name in COMMANDS or not os.path.lexists(typed.split()[0]):
                raise UsageError(f"There is no command /{name}.{nearest or ' /help lists them.'}")
        return TurnInput(typed, self._with_skills(typed, typed))

    def _with_skills(self, text: str, mentions: str) -> str:
        """Prepend each skill mentioned as `$name`. Case matters, so `$INIT` stays a variable."""
        names = dict.fromkeys(_SKILL_MENTION.findall(mentions))
        return "\n\n".join([*(self.skills[n].render() for n in names if n in self.skills), text])
