"""Find every command that a script may start through wrappers, nested shells and git aliases,
erring towards too many.
"""

import re
from collections import deque
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from neo_tui.repo.git_config import GitConfig
from neo_tui.safety.commands.parser import (
    UNKNOWN_COMMAND,
    ShellCommand,
    ShellScript,
    ShellWord,
    parse_script,
    word_texts,
)

MAX_CANDIDATES = 50  # for what one wrapper runs
MAX_NESTED_SIZE = 30_000  # in words and characters, since each layer is read again

# Each with the number of operands that it takes before the command.
_WRAPPERS = {
    **dict.fromkeys(("builtin", "busybox", "command", "coproc", "doas", "env", "exec", "npx"), 0),
    **dict.fromkeys(("ionice", "nice", "nohup", "setsid", "stdbuf", "sudo", "time", "xargs"), 0),
    **dict.fromkeys(("strace", "watch"), 0),
    **dict.fromkeys(("chroot", "flock", "taskset", "timeout"), 1),
}
_RUNNERS = {"bundle", "npm", "pdm", "pipenv", "pnpm", "poetry", "uv", "yarn"}
_SHELLS = {"bash", "dash", "fish", "ksh", "sh", "su", "zsh"}
_FIND_ACTIONS = {"-exec", "-execdir", "-ok", "-okdir"}

_GIT_VALUE_OPTIONS = (
    *("-C", "-c", "--attr-source", "--config-env", "--git-dir", "--namespace"),
    *("--super-prefix", "--work-tree"),
)
_HARMLESS_GIT_OPTIONS = (
    *("-P", "--no-pager", "--no-optional-locks", "--literal-pathspecs", "--version", "-C ."),
    *("-c core.editor=true", "-c core.pager=cat"),
)
_HARMLESS_GIT_SETTINGS = ("-c user.name=", "-c user.email=", "-c color.", "-c advice.")


def unwrap_script(script: ShellScript) -> list[ShellCommand]:
    found = dict.fromkeys(script.commands)
    pending = deque[ShellCommand | str]([*script.commands, *script.missed])
    inputs = [*script.inputs, *(word.text for command in found for word in command[1:])]
    seen: set[ShellCommand | str] = set()
    size_left = sum(map(len, pending)) + MAX_NESTED_SIZE
    while pending and size_left > 0:
        if (item := pending.popleft()) in seen:
            continue
        seen.add(item)
        size_left -= len(item)
        if isinstance(item, str):
            inner = parse_script(item)
            found |= dict.fromkeys(inner.commands)
            pending += (*inner.missed, *inner.commands)
            continue
        found[item] = None
        started = list(islice(_wrapped_commands(item), MAX_CANDIDATES))
        pending += started if len(started) < MAX_CANDIDATES else (*started, UNKNOWN_COMMAND)
        if program_name(item) in _SHELLS and not _has_script_flag(item) and _only_flags(item[1:]):
            pending += (*inputs, UNKNOWN_COMMAND)  # It runs what is fed to it.
            inputs = []
    return [*found, UNKNOWN_COMMAND] if pending else list(found)


def unwrap_command(command: ShellCommand) -> list[ShellCommand]:
    return unwrap_script(ShellScript((command,), plain=True, inputs=(), missed=()))


def is_wrapper(command: ShellCommand) -> bool:
    return program_name(command) not in _RUNNERS and any(_wrapped_commands(command))


def program_name(command: ShellCommand) -> str:
    return command[0].text.rpartition("/")[2].casefold()


def first_operands(words: Sequence[ShellWord], skip: int = 0) -> Iterator[int]:
    """Yield each index that may be the first operand, since any flag may take a value."""
    after_flag = False
    passed = 0
    for index, word in enumerate(words):
        if word.text.startswith("-"):
            after_flag = word.text != "--" and "=" not in word.text
            continue
        yield index
        # Neither `env A=1` nor `cargo +nightly` has reached its operand.
        passed += not after_flag and not re.match(r"\w+=|\+", word.text)
        if passed > skip:
            return
        after_flag = False


def _wrapped_commands(command: ShellCommand) -> Iterator[ShellCommand | str]:
    """Yield the commands and the script text that this command would run."""
    name, arguments = program_name(command), command[1:]
    words = word_texts(arguments)
    if name in _WRAPPERS and (name, *words[:1]) not in (("command", "-v"), ("command", "-V")):
        yield from _candidate_commands(arguments, _WRAPPERS[name])
    if name in _RUNNERS and words[:1] in (("run",), ("exec",)):
        yield from _candidate_commands(arguments[1:])
    if name == "find":
        for index, word in enumerate(words):
            if word in _FIND_ACTIONS and arguments[index + 1 :]:
                yield arguments[index + 1 :]
    if name in ("eval", "watch"):
        yield " ".join(words)
    if name == "trap" or (name in (*_SHELLS, "env", "flock") and _has_script_flag(command)):
        yield from (words[index] for index in first_operands(arguments, name == "flock"))


def _candidate_commands(words: ShellCommand, skip: int = 0) -> Iterator[ShellCommand]:
    return (words[index:] for index in first_operands(words, skip))


def _has_script_flag(command: ShellCommand) -> bool:
    return any(re.fullmatch(r"-[a-z]*c[a-z]*|-S", word.text) for word in command)


def _only_flags(words: ShellCommand) -> bool:
    return all(word.text.startswith("-") for word in words)


class GitCommand(NamedTuple):
    options: tuple[str, ...]  # those that may make git run anything, each with its value
    subcommand: str
    arguments: ShellCommand
    is_script: bool = False  # an alias that starts with `!`, and so may do anything


def expand_git_aliases(command: ShellCommand, config: GitConfig) -> list[GitCommand]:
    """Return the command as it was typed, and then as each alias in turn would rewrite it."""
    found = [_parse_git_command(command[1:])]
    seen = set()
    while (last := found[-1]).subcommand not in seen:
        seen.add(last.subcommand)
        if alias := config.get(f"alias.{last.subcommand.lower()}"):
            script = parse_script(f"git {alias}")
            if alias.startswith("!") or not script.plain or len(script.commands) > 1:
                found.append(last._replace(is_script=True))
            else:
                found.append(_parse_git_command(script.commands[0][1:] + last.arguments))
    return found


def _parse_git_command(words: ShellCommand) -> GitCommand:
    options, rest = [], iter(words)
    subcommand = ""
    for word in rest:
        if not word.text.startswith("-"):
            subcommand = word.text
            break
        value = next(rest, None) if word.text in _GIT_VALUE_OPTIONS else None
        option = f"{word.text} {value.text}" if value else word.text
        if option not in _HARMLESS_GIT_OPTIONS and not option.startswith(_HARMLESS_GIT_SETTINGS):
            options.append(option)
    return GitCommand(tuple(options), subcommand, tuple(rest))
