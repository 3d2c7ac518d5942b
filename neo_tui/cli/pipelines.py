"""`neo pipelines`."""

import click
from msgspec.structs import asdict

from neo_tui.cli.output import json_option, print_error, print_json, print_table
from neo_tui.cli.root import GlobalOptions
from neo_tui.runs.pipeline.definition import PipelineArgument, ResolvedPipeline
from neo_tui.runs.pipeline.registry import PipelineRegistry
from neo_tui.safety.trust import is_trusted


@click.command()
@json_option
@click.pass_obj
def pipelines(options: GlobalOptions, output: str) -> None:
    """List the pipelines, with their arguments. `neo run NAME` starts one."""
    found, problems = PipelineRegistry(project := options.project).load_all()
    for problem in problems:
        print_error(problem)
    trusted = {each.name: is_trusted(project, each.needs_trust) for each in found}
    if output == "json":
        return print_json([_as_json(each) | {"trusted": trusted[each.name]} for each in found])
    print_table((_format_row(each, trusted[each.name]) for each in found), "No pipelines.")


def _as_json(pipeline: ResolvedPipeline) -> dict[str, object]:
    main = pipeline.main
    return {
        "name": pipeline.name,
        "description": main.description,
        "source": pipeline.source,
        "read_only": main.read_only,
        "args": {name: asdict(argument) for name, argument in main.args.items()},
        "steps": list(main.steps),
    }


def _format_row(pipeline: ResolvedPipeline, trusted: bool) -> tuple[str, ...]:
    main = pipeline.main
    access = "needs `neo trust`" if not trusted else "read-only" if main.read_only else "writes"
    words = [main.description, *(_format_usage(name, each) for name, each in main.args.items())]
    return pipeline.name, pipeline.source, access, " ".join(filter(None, words))


def _format_usage(name: str, argument: PipelineArgument) -> str:
    usage = f"--arg {name}={'|'.join(argument.enum) or argument.default or argument.type.upper()}"
    return usage if argument.required else f"[{usage}]"
