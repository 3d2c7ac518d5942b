"""Check one pipeline's file, and settle each step's order and whether it writes."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from graphlib import CycleError, TopologicalSorter
from typing import Any

from msgspec.structs import fields, replace

from neo_tui.config.errors import ConfigError, UsageError, suggest
from neo_tui.role.definitions import Role
from neo_tui.runs.pipeline import shapes
from neo_tui.runs.pipeline.arguments import convert
from neo_tui.runs.pipeline.definition import KINDS, Argument, Pipeline, Step
from neo_tui.runs.pipeline.shapes import Shape
from neo_tui.runs.pipeline.values import expressions_in

Keys = tuple[str, ...]
Shapes = dict[str, Shape]

MOST_STEPS = 200
_GOES_WITH = {
    "prompt": ("agent", "pipeline"),
    "criteria": ("agent",),
    "checks": ("agent",),
    "since_base": ("agent",),
    "env": ("run",),
    "details": ("approval", "question"),
    "given": ("pipeline", "action"),
    "may_fail": ("agent", "run", "approval"),
}
# These would decide what starts the sandbox, or what a shell runs before the command.
_UNSAFE_VARIABLE = re.compile(r"(LD|DYLD|BASH|GCONV|GLIBC)_.*|PYTHON.*|PATH|ENV|SHELLOPTS|PS4")


class Checker:
    """Each mistake is a `ConfigError` that names the line."""

    def __init__(
        self,
        origins: Mapping[Keys, str],
        role: Callable[[str], Role],
        pipeline: Callable[[str], Pipeline],
        is_bundled: bool,
    ) -> None:
        self.commands: list[str] = []
        self._origins, self._role, self._pipeline = origins, role, pipeline
        self._is_bundled = is_bundled

    def check(self, pipeline: Pipeline) -> Pipeline:
        with self._at("steps"):
            if not pipeline.steps:
                raise ValueError("a pipeline needs `steps`.")
        for key in ("prepare", "merges"):
            with self._at(key):
                self._require_bundled(key, getattr(pipeline, key))
        for name, argument in pipeline.args.items():
            with self._at("args", name):
                _check_argument(name, argument)
        scope: Shapes = shapes.plain("goal", "base", "branch")
        scope["args"] = {name: shapes.of_argument(each) for name, each in pipeline.args.items()}
        scope |= {"facts": None} if pipeline.prepare else {}
        steps, ended = self._group(pipeline.steps, ("steps",), scope, {}, False)
        for name, templates in pipeline.result.items():
            self._templates(templates, ("result", name), scope | {"steps": ended})
        with self._at("result", "findings"):
            for template in pipeline.result.get("findings", ()):
                if not re.fullmatch(r"\s*\{\{[^{}]*\.findings\s*\}\}\s*", template):
                    raise ValueError("each of these is a step's, as in {{ steps.NAME.findings }}.")
        return replace(pipeline, steps=steps)

    def _group(
        self, steps: dict[str, Step], keys: Keys, scope: Shapes, outer: Shapes, read_only: bool
    ) -> tuple[dict[str, Step], Shapes]:
        needs = self._needs(steps, keys)
        own = {name: self._shape(step, (*keys, name)) for name, step in steps.items()}
        checked, before = dict(steps), dict[str, set[str]]()
        writer: Keys = ()
        for name in TopologicalSorter(needs).static_order():
            before[name] = set(needs[name]).union(*(before[need] for need in needs[name]))
            seen = outer | {each: own[each] for each in steps if each in before[name]}
            step = self._step(steps[name], (*keys, name), scope, seen, read_only)
            # There is one branch, so writers take turns, in an order that a crash cannot change.
            waits = needs[name] if step.read_only else (*needs[name], *writer)
            checked[name] = replace(step, needs=waits)
            writer = writer if step.read_only else (name,)
        return checked, own

    def _needs(self, steps: dict[str, Step], keys: Keys) -> dict[str, Keys]:
        needs: dict[str, Keys] = {}
        for name, step in steps.items():
            with self._at(*keys, name):
                _check_name(name)
                if len(needs) == MOST_STEPS:
                    raise ValueError(f"there are over {MOST_STEPS} steps.")
            named = [*needs][-1:] if step.needs is None else step.needs
            needs[name] = tuple(need.lower() for need in named)
            with self._at(*keys, name, "needs"):
                for need in set(needs[name]) - steps.keys():
                    hint = suggest(need, steps) or f" There are {', '.join(steps)}."
                    raise ValueError(f"there is no step {need!r} beside {name}.{hint}")
        try:
            TopologicalSorter(needs).prepare()
        except CycleError as error:
            cycle = error.args[1][::-1]
            with self._at(*keys, cycle[0], "needs"):
                raise ValueError(f"steps wait for each other: {' needs '.join(cycle)}.") from None
        return needs

    def _shape(self, step: Step, keys: Keys, once: bool = False) -> Shape:
        """Of what the step gives to later ones; with `once`, of what one round of it gives."""
        with self._at(*keys):
            kind = _kind_of(step)
        with self._at(*keys, kind):
            gives: Shapes = {}
            match kind:
                case "agent":
                    gives = shapes.OF_RESULT[self._role(step.agent).result]
                case "run":
                    gives = shapes.COMMAND
                case "question":
                    gives = shapes.plain("answer")
                case "pipeline":
                    names = self._pipeline(step.pipeline).result
                    gives = dict.fromkeys(["summary", *names])
                    gives |= shapes.VERDICT if "findings" in names else {}
                case "steps":
                    gives = {n: self._shape(s, (*keys, "steps", n)) for n, s in step.steps.items()}
                case "action":
                    self._require_bundled("action", step.action)
                    return None
        if step.for_each and not once:
            return shapes.plain("items") | shapes.status(False)
        return (
            gives | (shapes.plain("rounds") if step.repeat else {}) | shapes.status(step.may_fail)
        )

    def _step(self, step: Step, keys: Keys, scope: Shapes, seen: Shapes, read_only: bool) -> Step:
        self._expression(step.when, (*keys, "when"), scope | {"steps": seen})
        self._expression(step.for_each, (*keys, "for_each"), scope | {"steps": seen})
        if step.for_each:
            scope = scope | {"item": shapes.of_item(step.for_each)}
        if step.repeat:  # A round sees the one before it.
            scope = scope | shapes.plain("round")
            seen = seen | {keys[-1]: self._shape(step, keys, once=True)}
            seen |= {n: self._shape(s, (*keys, "steps", n)) for n, s in step.steps.items()}
            self._expression(step.repeat.until, (*keys, "repeat", "until"), scope | {"steps": seen})
        for key in ("title", "prompt", "approval", "question", "details"):
            self._templates([getattr(step, key)], (*keys, key), scope | {"steps": seen})
        self._templates(step.criteria, (*keys, "criteria"), scope | {"steps": seen})
        for key, templates in (("env", step.env), ("with", step.given)):
            for name, template in templates.items():
                self._templates([template], (*keys, key, name), scope | {"steps": seen})
        self._commands(step, keys)
        with self._at(*keys, "with"):
            if step.pipeline:
                _check_call(step, self._pipeline(step.pipeline))
        if step.steps:
            narrowed = read_only or bool(step.read_only)
            inner, _ = self._group(step.steps, (*keys, "steps"), scope, seen, narrowed)
            step = replace(step, steps=inner)
        with self._at(*keys, "read_only"):
            return replace(step, read_only=self._is_read_only(step, read_only))

    def _is_read_only(self, step: Step, narrowed: bool) -> bool:
        match step.kind:
            case "agent":
                can_write = not self._role(step.agent).read_only
            case "pipeline":
                can_write = not self._pipeline(step.pipeline).read_only
            case "steps":
                can_write = not all(inner.read_only for inner in step.steps.values())
            case kind:
                can_write = kind in ("run", "action") and step.read_only is False
        if step.read_only is False and (narrowed or not can_write):
            raise ValueError("a step can only narrow what it may do, and this one cannot write.")
        return narrowed or bool(step.read_only) or not can_write

    def _commands(self, step: Step, keys: Keys) -> None:
        for key, commands in (("run", [step.run] if step.run else []), ("checks", step.checks)):
            with self._at(*keys, key):
                if not all(command.strip() for command in commands):
                    raise ValueError("a command cannot be empty.")
                # Other tools have braces of their own, as in `--format '{{.Id}}'`.
                if any(
                    re.search(r"\{\{\s*(goal|base|branch|round|item|args|steps)\b", c)
                    for c in commands
                ):
                    raise ValueError(
                        "a value is never put into a command. Give it a name under `env` of a "
                        '`run` step, and write "$NAME".'
                    )
            variables = "".join(f"{name}={value} " for name, value in step.env.items())
            self.commands += [variables + command for command in commands]
        for name in step.env:
            with self._at(*keys, "env", name):
                if not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII):
                    raise ValueError(f"{name!r} cannot be the name of a variable.")
                if _UNSAFE_VARIABLE.fullmatch(name):
                    raise ValueError(f"{name} decides what runs. Set it in the command itself.")

    def _templates(self, templates: Iterable[str], keys: Keys, scope: Shapes) -> None:
        for template in templates:
            for expression in expressions_in(template):
                self._expression(expression or " ", keys, scope)

    def _expression(self, expression: str, keys: Keys, scope: Shapes) -> None:
        with self._at(*keys):
            if expression:
                shapes.require(expression, scope)

    def _require_bundled(self, key: str, value: Any) -> None:
        if value and not self._is_bundled:
            raise ValueError(f"only the built-in pipelines can have `{key}`.")

    @contextmanager
    def _at(self, *keys: str) -> Iterator[None]:
        try:
            yield
        except ConfigError:
            raise  # It is another file's.
        except (ValueError, UsageError) as error:
            known = (keys[:length] for length in range(len(keys), -1, -1))
            origin = next(self._origins[each] for each in known if each in self._origins)
            raise ConfigError(f"{origin}: {error}") from None


def _check_name(name: str) -> None:
    if not re.fullmatch(r"[a-z][a-z0-9_-]*", name) or name in ("status", "rounds"):
        raise ValueError(f"{name!r} cannot be a name here. Use small letters, digits, - and _.")


def _check_argument(name: str, argument: Argument) -> None:
    _check_name(name)
    if argument.required and argument.default is not None:
        raise ValueError(f"{name} is required, so it cannot have a default.")
    for text in filter(None, (argument.default, *argument.enum)):
        _check_value(name, argument, text)


def _check_value(name: str, argument: Argument, text: str) -> None:
    try:
        convert(argument, text)
    except ValueError as error:
        raise ValueError(f"{name} {error}") from None


def _kind_of(step: Step) -> str:
    kinds = [kind for kind in KINDS if getattr(step, kind)]
    if len(kinds) != 1:
        problem = f"this one has {' and '.join(kinds) or 'none'}"
        raise ValueError(f"a step has one of {', '.join(KINDS[:-1])}, but {problem}.")
    for field in fields(step):
        if getattr(step, field.name) and kinds[0] not in _GOES_WITH.get(field.name, KINDS):
            raise ValueError(f"`{field.encode_name}` does not go with `{kinds[0]}`.")
    if step.repeat and step.for_each:
        raise ValueError("a step has `repeat` or `for_each`. For both, put one in `steps`.")
    return kinds[0]


def _check_call(step: Step, called: Pipeline) -> None:
    if called.prepare:
        raise ValueError(f"{step.pipeline} can only be started by itself, not as a step.")
    for name, template in step.given.items():
        if name not in called.args:
            raise ValueError(
                f"{step.pipeline} has no argument {name!r}.{suggest(name, called.args)}"
            )
        if not expressions_in(template):
            _check_value(name, called.args[name], template)
    for name, argument in called.args.items():
        if argument.required and name not in step.given:
            raise ValueError(f"{step.pipeline} needs `{name}` under `with`.")
