"""Match a rule to a command: to the letter when it allows, generously when it restricts."""

import re
import shlex
from collections.abc import Iterable
from fnmatch import fnmatchcase

from msgspec import Struct

from neo_tui.safety.launches import first_operands, program, starts_another
from neo_tui.safety.shell import Command, Word, texts


class Rule(Struct, frozen=True):
    """The name of a tool, or the first words of a command."""

    text: str
    words: tuple[str, ...]

    @classmethod
    def of(cls, text: str) -> "Rule":
        prefix = text.replace("\xa0", " ").strip().removesuffix(" *")  # as copied from a page
        try:
            words = shlex.split(prefix)
        except ValueError:  # A lone quote is just a character.
            words = prefix.split()
        return cls(text.strip(), tuple(words) or ("",))

    @property
    def command(self) -> Command:
        return tuple(map(Word, self.words))

    def names(self, tool: str) -> bool:
        """An MCP tool is `mcp:server/tool`. Its rule may hold `*`, or name only the server."""
        if self.text.startswith("mcp:"):
            return fnmatchcase(tool, self.text if "/" in self.text else f"{self.text}/*")
        return self.text.lower() == tool

    def starts(self, command: Command) -> bool:
        # `xargs` or `find` alone says nothing about the program that it is told to run.
        if len(self.words) == 1 and starts_another(command):
            return False
        return texts(command[: len(self.words)]) == self.words

    def catches(self, command: Command, *, guess: bool = False) -> bool:
        """With `guess`, a word that the shell has yet to work out may be anything."""
        if program(command) != program((Word(self.words[0]),)):
            return guess and _is_open(command[0])
        rest = command[1:]
        has_flags = _flags(self.words[1:]) <= _flags(texts(rest))
        if not has_flags and not (guess and any(word.computed for word in rest)):
            return False
        operands = [word for word in self.words[1:] if not word.startswith("-")]
        return _begins_with(rest, operands, guess)


def allows(rules: Iterable[Rule], command: Command) -> bool:
    return any(rule.starts(command) or rule.starts(without_timer(command)) for rule in rules)


def without_timer(command: Command) -> Command:
    """`time` and `timeout` change nothing about what a command may do."""
    match texts(command):
        case ["time", name, *_] if not name.startswith("-"):
            return command[1:]
        case ["timeout", limit, _, *_] if re.fullmatch(r"[\d.]+[smh]?", limit):
            return command[2:]
    return command


def _begins_with(words: Command, operands: list[str], guess: bool) -> bool:
    if not operands:
        return True
    return any(
        _begins_with(words[index + 1 :], operands[1:], guess)
        for index in first_operands(words)
        if words[index].text == operands[0] or (guess and _is_open(words[index]))
    )


def _is_open(word: Word) -> bool:
    return word.computed or word.glob


def _flags(words: tuple[str, ...]) -> set[str]:
    """So that `-rf`, `-fr` and `-r -f` are the same, wherever they stand."""
    flags: set[str] = set()
    for word in words:
        if word.startswith("--"):
            flags.add(word.partition("=")[0])
        elif word.startswith("-"):
            flags.update(word[1:])
    return flags
