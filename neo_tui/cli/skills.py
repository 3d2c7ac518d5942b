"""`neo skills`."""

import click

from neo_tui.cli.output import complain, json_option, say_json, say_table
from neo_tui.cli.root import Options
from neo_tui.skill.discovery import load_skills


@click.command()
@json_option
@click.pass_obj
def skills(options: Options, output: str) -> None:
    """List the skills that can be used here, as /name or $name."""
    loaded = load_skills(options.place)
    for problem in loaded.problems:
        complain(problem)
    found = sorted(loaded.found.values(), key=lambda skill: skill.name)
    if output == "json":
        fields = ("name", "description", "source", "path")
        return say_json([{name: str(getattr(skill, name)) for name in fields} for skill in found])
    say_table(((skill.name, skill.source, skill.description) for skill in found), "No skills.")
