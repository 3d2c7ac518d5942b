"""`neo register-pr`."""

import click

from neo_tui.cli.output import json_option
from neo_tui.cli.root import GlobalOptions, open_database
from neo_tui.cli.watch import print_watch
from neo_tui.supervisor.watches.control import add_external_watch


@click.command("register-pr")
@click.argument("pull", metavar="OWNER/REPO#N")
@click.option("--from", "source", required=True, metavar="WHO", help="Who hands it over.")
@click.option("--note", default="", metavar="TEXT", help="What the person should know.")
@json_option
@click.pass_obj
def register_pr(options: GlobalOptions, pull: str, source: str, note: str, output: str) -> None:
    """Hand a pull request over. neo notifies of its changes, and only the person can allow more."""
    watch, is_new = add_external_watch(open_database(), options.project, pull, source, note)
    print_watch(
        watch, output, "" if is_new else f"{watch.subject} is watched already, as {watch.id}."
    )
