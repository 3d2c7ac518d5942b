"""Tell from a command's words whether it may delete certain files."""

from pathlib import PurePosixPath

from neo_tui.safety.launches import launches, program
from neo_tui.safety.shell import Word, parse, texts

_EVERYTHING = Word(".")


def deletion_targets(source: str) -> list[Word]:
    """Return the words that name what a command deletes, and where. Scripts are not read."""
    targets: list[Word] = []
    entered: list[Word] = []
    for command in launches(parse(source)):
        name, words = program(command), texts(command[1:])
        if name in ("rm", "shred", "unlink"):
            operands = [word for word in command[1:] if not word.text.startswith("-")]
            targets += operands or [_EVERYTHING]  # With none, `xargs` gives them.
        elif (name == "git" and "clean" in words) or (name == "find" and "-delete" in words):
            targets.append(_EVERYTHING)
        elif name == "cd":
            entered += command[1:]
    return [*targets, *entered] if targets else []


def may_reach(target: Word, path: str) -> bool:
    """Return whether a word may stand for a path, a folder above it or a file within it.

    The command may have changed its folder, so one name in common is enough.
    """
    names = PurePosixPath(target.text).parts
    if target.computed or not names or names[-1] == ".." or target.text == "{}":
        return True
    parts = [PurePosixPath(part) for part in PurePosixPath(path).parts]
    return any(part.match(name) for part in parts for name in names if name != "/")
