"""`neo agents`."""

import click
from msgspec.structs import asdict

from neo_tui.cli.output import json_option, print_error, print_json, print_table
from neo_tui.cli.root import GlobalOptions
from neo_tui.session.roles import load_roles


@click.command()
@json_option
@click.pass_obj
def agents(options: GlobalOptions, output: str) -> None:
    """List the agents that can work here, as subagents or in the background."""
    loaded = load_roles(options.project)
    for problem in loaded.problems:
        print_error(problem)
    found = sorted(loaded.found.values(), key=lambda role: role.name)
    if output == "json":
        return print_json([asdict(role) for role in found])
    rows = (
        (role.name, role.source, "read-only" if role.read_only else "writes", role.description)
        for role in found
    )
    print_table(rows, "No agents.")
