"""Print results to stdout and the rest to stderr, with outside text kept as text."""

import json
import re
import shutil
import sys
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

import click
from click.core import ParameterSource

from neo_tui.config.errors import UsageError
from neo_tui.config.format import printable

CommandT = TypeVar("CommandT", bound=Callable[..., Any])


def json_option(command: CommandT) -> CommandT:
    """Add the option `--json`, also spelt `--output json`."""
    formats = click.Choice(["text", "json", "stream-json"])
    spelt_out = click.option(
        "--output", "output", type=formats, default="text", hidden=True, callback=_check_format
    )
    flag = click.option("--json", "output", flag_value="json", help="Print JSON.")
    return flag(spelt_out(command))


def _check_format(context: click.Context, _: click.Parameter, name: str) -> str:
    if name == "stream-json" and context.parent:
        raise UsageError("Only `neo -p` prints stream-json. Use --json.")
    return name


def pass_to_subcommand(context: click.Context, **options: object) -> bool:
    """Pass the options typed before a subcommand on to it. Return False if there is none."""
    if not (verb := context.invoked_subcommand):
        return False
    group = context.command
    assert isinstance(group, click.Group)
    taken = options.keys() & {param.name for param in group.commands[verb].params}
    for param in group.params:
        source = context.get_parameter_source(param.name or "")
        if source is ParameterSource.COMMANDLINE and param.name not in taken:
            command = f"{context.command_path} {verb}"
            raise UsageError(f"{param.opts[0]} has no effect before `{verb}`. See `{command} -h`.")
    context.default_map = {verb: options}
    return True


def print_text(text: str) -> None:
    click.echo(printable(text))


def print_note(text: str) -> None:
    click.echo(printable(text), err=True)


def print_error(text: str) -> None:
    print_note(f"neo: {text}")


def print_json(value: object) -> None:
    click.echo(json.dumps(value))


def print_json_array(items: Iterable[str]) -> None:
    """Print JSON texts as an array, in ASCII, so that none of it can control a terminal."""
    sys.stdout.write("[")
    for number, text in enumerate(items):
        if not text.isascii() or "\x7f" in text:
            text = re.sub(r"[^\x00-\x7e]+", lambda found: json.dumps(found[0])[1:-1], text)
        sys.stdout.write(f", {text}" if number else text)
    click.echo("]")


def print_table(rows: Iterable[Sequence[str]], empty: str) -> None:
    """Print rows in aligned columns. On a terminal, the last column is cut to fit."""
    if not (table := list(rows)):
        return print_note(empty)
    widths = [max(map(len, column)) for column in zip(*table, strict=True)][:-1]
    template = "".join(f"%-{width}s  " for width in widths) + "%s"
    lines = [(template % tuple(row)).rstrip() for row in table]
    if sys.stdout.isatty():
        room = shutil.get_terminal_size().columns
        lines = [line if len(line) <= room else line[: room - 1] + "…" for line in lines]
    click.echo("\n".join(map(printable, lines)))  # Quick for each line that is plain already.
