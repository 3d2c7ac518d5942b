"""Split a git command line into git's own options, the subcommand and its arguments."""

from typing import NamedTuple

from neo_tui.repo.git_config import GitConfig
from neo_tui.safety.shell import Command, parse

_TAKE_A_VALUE = (
    *("-C", "-c", "--attr-source", "--config-env", "--git-dir", "--namespace"),
    *("--super-prefix", "--work-tree"),
)
_HARMLESS = (
    *("-P", "--no-pager", "--no-optional-locks", "--literal-pathspecs", "--version", "-C ."),
    *("-c core.editor=true", "-c core.pager=cat"),
)
_HARMLESS_SETTINGS = ("-c user.name=", "-c user.email=", "-c color.", "-c advice.")


class GitCommand(NamedTuple):
    options: tuple[str, ...]  # those that may make git run anything, each with its value
    subcommand: str
    arguments: Command
    is_script: bool = False  # an alias that starts with `!`, and so may do anything


def git_commands(command: Command, config: GitConfig) -> list[GitCommand]:
    """Return the command as it was typed, and then as each alias in turn would rewrite it."""
    found = [_split(command[1:])]
    seen = set()
    while (last := found[-1]).subcommand not in seen:
        seen.add(last.subcommand)
        if alias := config.get(f"alias.{last.subcommand.lower()}"):
            script = parse(f"git {alias}")
            if alias.startswith("!") or not script.plain or len(script.commands) > 1:
                found.append(last._replace(is_script=True))
            else:
                found.append(_split(script.commands[0][1:] + last.arguments))
    return found


def _split(words: Command) -> GitCommand:
    options, rest = [], iter(words)
    subcommand = ""
    for word in rest:
        if not word.text.startswith("-"):
            subcommand = word.text
            break
        value = next(rest, None) if word.text in _TAKE_A_VALUE else None
        option = f"{word.text} {value.text}" if value else word.text
        if option not in _HARMLESS and not option.startswith(_HARMLESS_SETTINGS):
            options.append(option)
    return GitCommand(tuple(options), subcommand, tuple(rest))
