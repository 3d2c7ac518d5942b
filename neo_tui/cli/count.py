"""An option that says how many. Click's own range would print its bounds in the help."""

from collections.abc import Callable
from contextlib import suppress

import click

from neo_tui.cli.output import F

MOST = 10**9


def count_option(
    flag: str, help: str, default: int | None = None, least: int = 0, most: int = MOST
) -> Callable[[F], F]:
    def number(text: str | int) -> int:
        with suppress(ValueError):
            if least <= int(text) <= most:
                return int(text)
        raise click.BadParameter(f"give a whole number from {least} to {most:,}.")

    usual = f" {default}, unless you say." if default else ""
    return click.option(flag, type=number, default=default, metavar="N", help=help + usual)
