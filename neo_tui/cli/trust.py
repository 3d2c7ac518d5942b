"""`neo trust`."""

from typing import Any

import click

from neo_tui.chat.launch import Launch
from neo_tui.cli.output import json_option, say, say_json
from neo_tui.cli.root import Options
from neo_tui.config.layers import load_config
from neo_tui.config.paths import Place
from neo_tui.runs.pipeline.library import Library
from neo_tui.safety import trust as trusting
from neo_tui.safety.hook_consents import outside_consents
from neo_tui.skill.discovery import load_skills


@click.command()
@click.option("--revoke", is_flag=True, help="Forget all that was trusted in this repository.")
@json_option
@click.pass_obj
def trust(options: Options, revoke: bool, output: str) -> None:
    """Let this repository's settings and definitions widen what neo does, until they change."""
    place = options.place
    settings = {} if revoke else _waiting(place)
    if revoke:
        trusting.distrust(place)
    elif settings:
        trusting.trust(place, settings)
    if output == "json":
        say_json({"trusted": settings})
    elif settings:
        say("\n  ".join(["Trusted until they change:", *trusting.listed(settings)]))
    else:
        say("Nothing here is trusted now." if revoke else "Nothing here needs trust.")


def _waiting(place: Place) -> dict[str, Any]:
    waiting, library = dict(load_config(place).withheld), Library(place)
    for blueprint in library.survey()[0]:
        waiting |= blueprint.needs_trust
    waiting |= library.roles.needs_trust
    for wanted in Launch.at(place).replacements(load_skills(place).found).values():
        waiting |= wanted
    return waiting | outside_consents(load_config(place, trusted=lambda _: True).settings.hooks)
