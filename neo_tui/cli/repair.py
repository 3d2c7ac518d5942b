"""`neo repair`."""

import click

from neo_tui.cli.output import json_option, print_json, print_text
from neo_tui.config.format import pluralize
from neo_tui.config.paths import abbreviate
from neo_tui.session.recovery import recover_database
from neo_tui.store.database import database_path


@click.command()
@json_option
def repair(output: str) -> None:
    """Rebuild a damaged database from all that can still be read, and keep the damaged file."""
    done, name = recover_database(), abbreviate(database_path())
    if output == "json":
        kept, counts, losses = (str(done.kept), *done[1:]) if done else (None, {}, [])
        return print_json({"damaged": bool(done), "kept": kept, "saved": counts, "lost": losses})
    if not done:
        return print_text(f"{name} is not damaged. Nothing was changed.")
    saved = ", ".join(
        pluralize(count, noun.removesuffix("s")) for noun, count in done.counts.items()
    )
    print_text(f"Recovered {name}, with {saved}.")
    print_text("\n".join(done.losses) or "Nothing was lost.")
    print_text(
        f"The damaged file is kept as {abbreviate(done.kept)}. Delete it when you are satisfied."
    )
