"""`neo agents`."""

import click
from msgspec.structs import asdict

from neo_tui.cli.output import complain, json_option, say_json, say_table
from neo_tui.cli.root import Options
from neo_tui.session.roles import load_roles


@click.command()
@json_option
@click.pass_obj
def agents(options: Options, output: str) -> None:
    """List the agents that can work here, as subagents or in the background."""
    loaded = load_roles(options.place)
    for problem in loaded.problems:
        complain(problem)
    found = sorted(loaded.found.values(), key=lambda role: role.name)
    if output == "json":
        return say_json([asdict(role) for role in found])
    rows = (
        (role.name, role.source, "read-only" if role.read_only else "writes", role.description)
        for role in found
    )
    say_table(rows, "No agents.")
