"""Fit an order to a pipeline at dispatch, so that all that can be wrong is found before a step."""

from importlib import import_module

from msgspec.structs import replace

from neo_tui.config.errors import UsageError
from neo_tui.config.paths import Place
from neo_tui.config.wording import one_line
from neo_tui.role.discovery import Roles
from neo_tui.runs.order import Order
from neo_tui.runs.pipeline.arguments import bind
from neo_tui.runs.pipeline.definition import Blueprint, Step
from neo_tui.safety.trust import is_trusted


def open_pipeline(
    place: Place, roles: Roles, blueprint: Blueprint, order: Order
) -> tuple[Blueprint, Order]:
    main, name = blueprint.main, blueprint.name
    if not is_trusted(place, blueprint.needs_trust):
        powers = "; ".join(power for each in blueprint.needs_trust.values() for power in each)
        raise UsageError(
            f"This repository's pipeline {name} waits for `neo trust`: {one_line(powers, 300)}"
        )
    bind(name, main.args, order.args)
    order = replace(order, goal=order.goal.strip() or main.goal)
    if main.prepare:
        order = import_module(f"neo_tui.runs.pipeline.actions.{main.prepare}").prepare(place, order)
    return _with_checks(blueprint, roles, order.checks) if order.checks else blueprint, order


def _with_checks(blueprint: Blueprint, roles: Roles, checks: tuple[str, ...]) -> Blueprint:
    """They are for the finished work, so they come last, with a fixer for any that fail."""
    main = blueprint.main
    last = tuple(main.steps)
    # No name in a file starts with a digit, so these cannot clash.
    added = {
        f"{number}-check": Step(
            run=command,
            title=f"Check: {command}".replace("{{", r"\{{"),
            needs=last,
            may_fail=not main.read_only,
            read_only=True,
        )
        for number, command in enumerate(checks, 1)
    }
    if not main.read_only:
        outputs = "\n\n".join(f"{{{{ steps.{name}.error }}}}" for name in added)
        added["0-mend"] = Step(
            agent="fixer",
            title="Make the checks pass",
            needs=tuple(added),
            when=" or ".join(f"steps.{name}.status == failed" for name in added),
            prompt=f"This was built, but fails its checks:\n{{{{ goal }}}}\n\n{outputs}",
            checks=checks,
            read_only=False,
        )
    whole = {blueprint.name: replace(main, steps=main.steps | added)}
    return replace(
        blueprint,
        pipelines=blueprint.pipelines | whole,
        roles=blueprint.roles | {"fixer": roles.named("fixer")},
    )
