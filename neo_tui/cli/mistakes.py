"""Say what is wrong with a command line, and what was probably meant."""

import click

from neo_tui.cli.root import COMMANDS, Options, neo
from neo_tui.config.errors import suggest

# The shell's names for what the command line calls something else.
_IN_THE_SHELL = {"inbox": "decision", "search": "sessions search"}


def no_command(name: str) -> str:
    if meant := _IN_THE_SHELL.get(name):
        hint = f" Did you mean `neo {meant}`?"
    else:
        hint = suggest(name, COMMANDS)
    hint = hint or " `neo --help` lists them, and `neo -p TEXT` sends a message or a /phase."
    return f"There is no command {name!r}.{hint}"


def explain(error: click.ClickException) -> str:
    """On one line, with a way on."""
    context = error.ctx if isinstance(error, click.UsageError) else None
    command = context.command_path if context else "neo"
    if isinstance(error, click.NoSuchOption) and (option := _option_of_neo(error.option_name)):
        rest = command.removeprefix("neo ")
        return f"{error.option_name} goes before the command: `neo {option} {rest} …`."
    cause = " ".join(error.format_message().split())
    stop = "" if cause.endswith((".", "?", "?)")) else "."
    return f"{cause}{stop} See `{command} --help`."


def _option_of_neo(name: str) -> str | None:
    """As it is typed, if it is one of those that hold for every command."""
    for each in neo.params:
        if name in each.opts and each.name in Options._fields:
            return f"{name} {each.metavar or ''}".strip()
    return None
