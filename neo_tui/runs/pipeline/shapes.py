"""Which values there are to refer to, so that a wrong name is found before anything starts."""

import re
from collections.abc import Mapping
from typing import get_args

from neo_tui.config.errors import suggest
from neo_tui.role.results import Verdict
from neo_tui.runs.pipeline.definition import Argument
from neo_tui.runs.pipeline.values import Term, parse

# Named parts; or a plain value, with the words that it can be if they are few; or anything.
Shape = Mapping[str, "Shape"] | tuple[str, ...] | None


def plain(*names: str) -> dict[str, Shape]:
    return dict.fromkeys(names, ())


def status(may_fail: bool) -> dict[str, Shape]:
    """Nothing comes after any other failure, so nothing could see it."""
    return {"status": ("done", "skipped", *["failed"] * may_fail)}


def of_argument(argument: Argument) -> Shape:
    return ("true", "false") if argument.type == "boolean" else argument.enum


def of_item(for_each: str) -> Shape:
    if re.fullmatch(r"\S+\.tasks", for_each):
        return TASK
    is_text = re.fullmatch(r"args\.\S+|\S+\.(output|files|commits|questions|risks)", for_each)
    return () if is_text else None


TASK = plain("id", "title", "description", "files", "depends_on", "criteria", "number")
VERDICT: dict[str, Shape] = {"verdict": get_args(Verdict)}
_RUN = plain("run", "summary", "report", "commits", "files", "error")
COMMAND = _RUN | plain("output", "exit_status")
OF_RESULT: dict[str, dict[str, Shape]] = {
    "change": _RUN,
    "findings": _RUN | plain("findings") | VERDICT,
    "plan": _RUN
    | plain("tasks", "questions", "risks")
    | {"action": ("proceed", "decompose", "escalate")},
}


def require(expression: str, shape: Shape) -> None:
    """Raises `ValueError` unless all that it names is there."""
    for terms in parse(expression):
        for term in terms:
            _follow(term, shape)


def _follow(term: Term, shape: Shape) -> None:
    name = ".".join(term.path)
    for depth, part in enumerate(term.path):
        if shape is None:
            return
        parts = shape if isinstance(shape, Mapping) else {}
        if part not in parts:
            owner = f"`{'.'.join(term.path[:depth])}` has" if depth else "There are"
            hint = suggest(part, parts) or f" {owner} {', '.join(parts) or 'no parts'}."
            if term.path[:depth] == ("steps",):
                hint += " A step sees only those that it `needs`."
            raise ValueError(f"there is no `{name}` here.{hint}")
        shape = parts[part]
    is_limited = isinstance(shape, tuple) and shape and term.word is not None
    if is_limited and str(term.word).casefold() not in map(str.casefold, shape or ()):
        raise ValueError(f"`{name}` is one of {', '.join(shape or ())}, never {term.word!r}.")
