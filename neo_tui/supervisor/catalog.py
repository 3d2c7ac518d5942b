"""What a supervisor or a schedule can start."""

from collections.abc import Iterator

from neo_tui.config.errors import UsageError
from neo_tui.config.paths import Place
from neo_tui.runs.order import Order
from neo_tui.runs.pipeline.arguments import bind
from neo_tui.runs.pipeline.definition import Blueprint
from neo_tui.runs.pipeline.library import Library


def catalog_of(place: Place) -> str:
    """For the model."""
    library = Library(place)
    agents = [f"{role.name}: {role.description}" for role in library.roles.found.values()]
    pipelines = [" ".join(_about(each)) for each in library.survey()[0]]
    return "\n".join(["<agents>", *agents, "</agents>", "<pipelines>", *pipelines, "</pipelines>"])


def require_startable(place: Place, order: Order) -> None:
    """For an order that starts later: a mistake is better found while its author is here."""
    if place.git_dir is None:
        raise UsageError("A run needs a git repository, and this folder is not in one.")
    found = Library(place).startable(order.agent)
    pipeline = found.main if isinstance(found, Blueprint) else None
    bind(found.name, pipeline.args if pipeline else {}, order.args)
    if not (order.goal.strip() or (pipeline and (pipeline.goal or pipeline.prepare))):
        raise UsageError(f"{found.name} needs a prompt: say what it is to do.")


def _about(blueprint: Blueprint) -> Iterator[str]:
    yield f"{blueprint.name}: {blueprint.main.description}"
    for name, argument in blueprint.main.args.items():
        kind = "|".join(argument.enum) or argument.type
        yield f"[{'required ' * argument.required}arg {name}={kind}]"
