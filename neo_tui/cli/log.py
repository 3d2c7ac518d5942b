"""`neo log`."""

import re

import click

from neo_tui.cli.output import json_option, say, say_json
from neo_tui.cli.root import Options, database
from neo_tui.config.errors import UsageError
from neo_tui.journal.entries import MAX_TEXT, Origin, write
from neo_tui.runs.records import find_run
from neo_tui.store.repositories import repository_id, storable

OWN_TYPES = ("cost", "budget", "run", "tool", "turn", "step", "supervisor", "schedule")


def own_word(word: str, noun: str) -> str:
    """A type that a person chose. It has no dot, so it cannot pass for one of neo's."""
    if not re.fullmatch(r"[a-z][a-z0-9_-]{0,39}", word := word.lower()) or word in OWN_TYPES:
        raise UsageError(f"The {noun} is one short word, and none of {', '.join(OWN_TYPES)}.")
    return word


@click.command(context_settings={"ignore_unknown_options": True, "help_option_names": ["--help"]})
@click.argument("kind")
@click.argument("text", nargs=-1, required=True)
@click.option("--run", metavar="ID", help="About this run.")
@json_option
@click.pass_obj
def log(options: Options, kind: str, text: tuple[str, ...], run: str | None, output: str) -> None:
    """Write in the journal. KIND is a word of yours, or one that a run's fresh context is given:
    progress, checkpoint, next_step, learning or blocker."""
    kind, words = own_word(kind, "kind"), storable(" ".join(text).strip())
    if not 0 < len(words) <= MAX_TEXT:
        raise UsageError(f"An entry needs some text, of at most {MAX_TEXT:,} characters.")
    db = database()
    origin = Origin(repository_id(db, options.place)) if run is None else find_run(db, run).origin
    id = write(db, origin, kind, words)
    if output == "json":
        return say_json({"id": id, "type": kind, "text": words, "run_id": origin.run_id})
    say(f"Logged entry {id}.")
