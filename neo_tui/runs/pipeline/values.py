"""Look values up and put them in text. They are data: what is put in is never read again."""

import json
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

Scope = Mapping[str, Any]

_HOLE = re.compile(r"\\\{\{|\{\{(.*?)\}\}", re.DOTALL)
_TERM = re.compile(
    r"(not\s+)?(\w[\w-]*(?:\.[\w-]+)*)(?:\s*([=!]=)\s*([\w./-]+|'[^']*'|\"[^\"]*\"))?"
)
_WORD = re.compile(r"(?:'[^']*'|\"[^\"]*\"|\S)+")


class Term(NamedTuple):
    negated: bool
    path: tuple[str, ...]
    word: str | None  # what it is compared with

    def value(self, scope: Scope) -> Any:
        found: Any = scope
        for name in self.path:
            found = found.get(name) if isinstance(found, Mapping) else None
        if self.word is not None:
            found = as_text(found).strip().casefold() == self.word.casefold()
        return not found if self.negated else found


def parse(expression: str) -> list[list[Term]]:
    """Alternatives, each of terms that must all hold. Raises `ValueError`."""
    alternatives: list[list[list[str]]] = [[[]]]
    for word in _WORD.findall(_lone_hole(expression) or expression):
        if word == "or":
            alternatives.append([[]])
        elif word == "and":
            alternatives[-1].append([])
        else:
            alternatives[-1][-1].append(word)
    return [[_term(" ".join(words)) for words in terms] for terms in alternatives]


def evaluate(expression: str, scope: Scope) -> Any:
    """`a or b` is the first that is not empty, and `a and b` the last if none is."""
    value = None
    for terms in parse(expression):
        for term in terms:
            if not (value := term.value(scope)):
                break
        else:
            return value
    return value


def expressions_in(template: str) -> list[str]:
    return [hole[1] for hole in _HOLE.finditer(template) if hole[1] is not None]


def fill(template: str, scope: Scope) -> str:
    """A paragraph whose values are all empty is left out."""

    def text_of(hole: re.Match[str]) -> str:
        return "{{" if hole[1] is None else as_text(evaluate(hole[1], scope))

    def is_empty(paragraph: str) -> bool:
        holes = expressions_in(paragraph)
        return bool(holes) and not any(as_text(evaluate(each, scope)) for each in holes)

    paragraphs = template.split("\n\n")
    return "\n\n".join(_HOLE.sub(text_of, each) for each in paragraphs if not is_empty(each))


def value_of(template: str, scope: Scope) -> Any:
    """As `fill`, but a value that stands alone stays a list or a number."""
    lone = _lone_hole(template)
    return evaluate(lone, scope) if lone else fill(template, scope)


def items_of(templates: tuple[str, ...], scope: Scope) -> list[Any]:
    """One list of them all, with none empty."""
    values = (value_of(template, scope) for template in templates)
    lists = (value if isinstance(value, list | tuple) else [value] for value in values)
    return [item for items in lists for item in items if item]


def as_text(value: Any) -> str:
    match value:
        case None:
            return ""
        case str():
            return value
        case [*items] if all(isinstance(item, str) for item in items):
            return "\n".join(f"- {item}" for item in items)
    return json.dumps(value, ensure_ascii=False, indent=1)


def _lone_hole(template: str) -> str | None:
    hole = _HOLE.match(template.strip())
    return hole[1] if hole and hole[0] == template.strip() else None


def _term(text: str) -> Term:
    if not (found := _TERM.fullmatch(text)):
        forms = "a name such as `steps.plan.summary`, `not NAME`, `NAME == word` or `NAME != word`"
        raise ValueError(f"`{text}` is not {forms}. For the braces themselves, write \\{{{{.")
    negated, path, operator, word = found.groups()
    word = word[1:-1] if word and word[0] in "'\"" else word
    return Term(bool(negated) != (operator == "!="), tuple(path.split(".")), word)
