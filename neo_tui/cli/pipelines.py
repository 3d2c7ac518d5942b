"""`neo pipelines`."""

import click
from msgspec.structs import asdict

from neo_tui.cli.output import complain, json_option, say_json, say_table
from neo_tui.cli.root import Options
from neo_tui.runs.pipeline.definition import Argument, Blueprint
from neo_tui.runs.pipeline.library import Library
from neo_tui.safety.trust import is_trusted


@click.command()
@json_option
@click.pass_obj
def pipelines(options: Options, output: str) -> None:
    """List the pipelines, with their arguments. `neo run NAME` starts one."""
    found, problems = Library(place := options.place).survey()
    for problem in problems:
        complain(problem)
    trusted = {each.name: is_trusted(place, each.needs_trust) for each in found}
    if output == "json":
        return say_json([_as_json(each) | {"trusted": trusted[each.name]} for each in found])
    say_table((_row(each, trusted[each.name]) for each in found), "No pipelines.")


def _as_json(blueprint: Blueprint) -> dict[str, object]:
    main = blueprint.main
    return {
        "name": blueprint.name,
        "description": main.description,
        "source": blueprint.source,
        "read_only": main.read_only,
        "args": {name: asdict(argument) for name, argument in main.args.items()},
        "steps": list(main.steps),
    }


def _row(blueprint: Blueprint, trusted: bool) -> tuple[str, ...]:
    main = blueprint.main
    access = "needs `neo trust`" if not trusted else "read-only" if main.read_only else "writes"
    words = [main.description, *(_usage(name, each) for name, each in main.args.items())]
    return blueprint.name, blueprint.source, access, " ".join(filter(None, words))


def _usage(name: str, argument: Argument) -> str:
    usage = f"--arg {name}={'|'.join(argument.enum) or argument.default or argument.type.upper()}"
    return usage if argument.required else f"[{usage}]"
