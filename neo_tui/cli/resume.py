"""`neo resume`."""

import click

from neo_tui.cli.root import GlobalOptions
from neo_tui.cli.startup import open_shell, prepare_startup


@click.command()
@click.argument("id", required=False)
@click.pass_obj
def resume(options: GlobalOptions, id: str | None) -> int:
    """Reopen the session whose id starts with ID, or pick one from a list."""
    launch, session = prepare_startup(options, latest=False, id=id)
    return open_shell(launch, session, "" if session else "/resume", plain=options.plain)
