"""`neo register-pr`."""

import click

from neo_tui.cli.output import json_option
from neo_tui.cli.root import Options, database
from neo_tui.cli.watch import report
from neo_tui.supervisor.watches.control import hand_over


@click.command("register-pr")
@click.argument("pull", metavar="OWNER/REPO#N")
@click.option("--from", "source", required=True, metavar="WHO", help="Who hands it over.")
@click.option("--note", default="", metavar="TEXT", help="What the person should know.")
@json_option
@click.pass_obj
def register_pr(options: Options, pull: str, source: str, note: str, output: str) -> None:
    """Hand a pull request over. neo notifies of its changes, and only the person can allow more."""
    watch, is_new = hand_over(database(), options.place, pull, source, note)
    report(watch, output, "" if is_new else f"{watch.subject} is watched already, as {watch.id}.")
