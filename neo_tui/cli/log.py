"""`neo log`."""

import re

import click

from neo_tui.cli.output import json_option, print_json, print_text
from neo_tui.cli.root import GlobalOptions, open_database
from neo_tui.config.errors import UsageError
from neo_tui.journal.entries import MAX_TEXT, Origin, write
from neo_tui.runs.store import find_run
from neo_tui.store.repositories import repository_id, valid_utf8

RESERVED_TYPES = ("cost", "budget", "run", "tool", "turn", "step", "supervisor", "schedule")


def validate_custom_type(word: str, noun: str) -> str:
    """Validate a type that the user chose. It has no dot, so it cannot pass for one of neo's."""
    if not re.fullmatch(r"[a-z][a-z0-9_-]{0,39}", word := word.lower()) or word in RESERVED_TYPES:
        raise UsageError(f"The {noun} is one short word, and none of {', '.join(RESERVED_TYPES)}.")
    return word


@click.command(context_settings={"ignore_unknown_options": True, "help_option_names": ["--help"]})
@click.argument("kind")
@click.argument("text", nargs=-1, required=True)
@click.option("--run", metavar="ID", help="About this run.")
@json_option
@click.pass_obj
def log(
    options: GlobalOptions, kind: str, text: tuple[str, ...], run: str | None, output: str
) -> None:
    """Write in the journal. KIND is a word of yours, or one that a run's fresh context is given:
    progress, checkpoint, next_step, learning or blocker."""
    kind, words = validate_custom_type(kind, "kind"), valid_utf8(" ".join(text).strip())
    if not 0 < len(words) <= MAX_TEXT:
        raise UsageError(f"An entry needs some text, of at most {MAX_TEXT:,} characters.")
    db = open_database()
    origin = Origin(repository_id(db, options.project)) if run is None else find_run(db, run).origin
    id = write(db, origin, kind, words)
    if output == "json":
        return print_json({"id": id, "type": kind, "text": words, "run_id": origin.run_id})
    print_text(f"Logged entry {id}.")
