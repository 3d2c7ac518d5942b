"""Click options that several commands share."""

from collections.abc import Callable
from contextlib import suppress

import click

from neo_tui.cli.output import CommandT

MAX_COUNT = 10**9


def count_option(
    flag: str, help: str, default: int | None = None, least: int = 0, most: int = MAX_COUNT
) -> Callable[[CommandT], CommandT]:
    def number(text: str | int) -> int:
        with suppress(ValueError):
            if least <= int(text) <= most:
                return int(text)
        raise click.BadParameter(f"give a whole number from {least} to {most:,}.")

    usual = f" {default}, unless you say." if default else ""
    return click.option(flag, type=number, default=default, metavar="N", help=help + usual)
