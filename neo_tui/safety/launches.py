"""Every command that a script may start, however it is wrapped. It errs towards too many."""

import re
from collections import deque
from collections.abc import Iterator, Sequence
from itertools import islice

from neo_tui.safety.shell import UNKNOWN, Command, Script, Word, parse, texts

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


def launches(script: Script) -> list[Command]:
    found = dict.fromkeys(script.commands)
    pending = deque[Command | str]([*script.commands, *script.missed])
    inputs = [*script.inputs, *(word.text for command in found for word in command[1:])]
    seen: set[Command | str] = set()
    size_left = sum(map(len, pending)) + MAX_NESTED_SIZE
    while pending and size_left > 0:
        if (item := pending.popleft()) in seen:
            continue
        seen.add(item)
        size_left -= len(item)
        if isinstance(item, str):
            inner = parse(item)
            found |= dict.fromkeys(inner.commands)
            pending += (*inner.missed, *inner.commands)
            continue
        found[item] = None
        started = list(islice(_started_by(item), MAX_CANDIDATES))
        pending += started if len(started) < MAX_CANDIDATES else (*started, UNKNOWN)
        if program(item) in _SHELLS and not _has_script_flag(item) and _only_flags(item[1:]):
            pending += (*inputs, UNKNOWN)  # It runs what is fed to it.
            inputs = []
    return [*found, UNKNOWN] if pending else list(found)


def launches_of(command: Command) -> list[Command]:
    return launches(Script((command,), plain=True, inputs=(), missed=()))


def starts_another(command: Command) -> bool:
    return program(command) not in _RUNNERS and any(_started_by(command))


def program(command: Command) -> str:
    return command[0].text.rpartition("/")[2].casefold()


def first_operands(words: Sequence[Word], skip: int = 0) -> Iterator[int]:
    """Where the first operand may stand, given that any flag may take the next word as a value."""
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


def _started_by(command: Command) -> Iterator[Command | str]:
    """Commands, and source text, that this one hands on to be run."""
    name, arguments = program(command), command[1:]
    words = texts(arguments)
    if name in _WRAPPERS and (name, *words[:1]) not in (("command", "-v"), ("command", "-V")):
        yield from _tails(arguments, _WRAPPERS[name])
    if name in _RUNNERS and words[:1] in (("run",), ("exec",)):
        yield from _tails(arguments[1:])
    if name == "find":
        for index, word in enumerate(words):
            if word in _FIND_ACTIONS and arguments[index + 1 :]:
                yield arguments[index + 1 :]
    if name in ("eval", "watch"):
        yield " ".join(words)
    if name == "trap" or (name in (*_SHELLS, "env", "flock") and _has_script_flag(command)):
        yield from (words[index] for index in first_operands(arguments, name == "flock"))


def _tails(words: Command, skip: int = 0) -> Iterator[Command]:
    return (words[index:] for index in first_operands(words, skip))


def _has_script_flag(command: Command) -> bool:
    return any(re.fullmatch(r"-[a-z]*c[a-z]*|-S", word.text) for word in command)


def _only_flags(words: Command) -> bool:
    return all(word.text.startswith("-") for word in words)
