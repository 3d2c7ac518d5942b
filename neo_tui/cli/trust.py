"""`neo trust`."""

import click

from neo_tui.cli.output import json_option, say, say_json
from neo_tui.cli.root import Options
from neo_tui.config.layers import load_config
from neo_tui.safety import trust as trusting


@click.command()
@click.option("--revoke", is_flag=True, help="Forget all that was trusted in this repository.")
@json_option
@click.pass_obj
def trust(options: Options, revoke: bool, output: str) -> None:
    """Let this repository's settings run programs and widen grants, until they change."""
    place = options.place
    settings = {} if revoke else load_config(place).withheld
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
