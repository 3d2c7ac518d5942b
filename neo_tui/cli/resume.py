"""`neo resume`."""

import click

from neo_tui.cli.opening import open_shell, prepare
from neo_tui.cli.root import Options


@click.command()
@click.argument("id", required=False)
@click.pass_obj
def resume(options: Options, id: str | None) -> int:
    """Reopen the session whose id starts with ID, or pick one from a list."""
    launch, session = prepare(options, latest=False, id=id)
    return open_shell(launch, session, "" if session else "/resume", plain=options.plain)
