"""`neo skills`."""

import click

from neo_tui.cli.output import json_option, print_error, print_json, print_table
from neo_tui.cli.root import GlobalOptions
from neo_tui.skill.definitions import load_skills


@click.command()
@json_option
@click.pass_obj
def skills(options: GlobalOptions, output: str) -> None:
    """List the skills that can be used here, as /name or $name."""
    loaded = load_skills(options.project)
    for problem in loaded.problems:
        print_error(problem)
    found = sorted(loaded.found.values(), key=lambda skill: skill.name)
    if output == "json":
        fields = ("name", "description", "source", "path")
        return print_json([{name: str(getattr(skill, name)) for name in fields} for skill in found])
    print_table(((skill.name, skill.source, skill.description) for skill in found), "No skills.")
