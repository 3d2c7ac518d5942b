"""Turn a pipeline's arguments, as they were typed, into values of their types."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

from neo_tui.config.errors import UsageError, suggest
from neo_tui.runs.pipeline.definition import Argument

_BOOLEANS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_WANTED = {"integer": "a whole number", "number": "a number", "boolean": "true or false"}


def split_pairs(pairs: Iterable[str]) -> dict[str, str]:
    given: dict[str, str] = {}
    for pair in pairs:
        name, equals, text = pair.partition("=")
        if not (equals and (name := name.strip().lower())):
            raise UsageError(f"--arg takes KEY=VALUE, not {pair!r}.")
        if given.setdefault(name, text) != text:
            raise UsageError(f"--arg {name} is given twice. Keep one.")
    return given


def bind(name: str, declared: Mapping[str, Argument], given: Mapping[str, str]) -> dict[str, Any]:
    """An empty value counts as none."""
    for key in given.keys() - declared.keys():
        hint = suggest(key, declared) or f" It takes {', '.join(declared) or 'none'}."
        raise UsageError(f"{name} has no argument {key!r}.{hint}")
    values = {}
    for key, argument in declared.items():
        text = given[key] if given.get(key, "").strip() else argument.default
        if text is None and argument.required:
            about = f": {argument.description.rstrip('.')}" if argument.description else ""
            raise UsageError(f"{name} needs --arg {key}={'|'.join(argument.enum) or '…'}{about}.")
        try:
            values[key] = None if text is None else convert(argument, text)
        except ValueError as error:
            raise UsageError(f"The argument {key} of {name} {error}") from None
    return values


def convert(argument: Argument, text: str) -> Any:
    """Raises `ValueError` with the end of a sentence."""
    word = text.strip().casefold()
    if argument.enum:
        if word not in (choices := {choice.casefold(): choice for choice in argument.enum}):
            raise ValueError(f"must be one of {', '.join(argument.enum)}, not {text!r}.")
        text = choices[word]
    try:
        match argument.type:
            case "text":
                return text
            case "boolean":
                return _BOOLEANS[word]
            case "integer":
                return int(word)
            case "number" if math.isfinite(float(word)):
                return int(number) if (number := float(word)).is_integer() else number
    except (KeyError, ValueError):
        pass
    raise ValueError(f"must be {_WANTED[argument.type]}, not {text!r}.")
