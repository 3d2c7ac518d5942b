"""`neo run`."""

import shlex
from typing import Any

import click

from neo_tui.cli.output import json_option, note, say, say_json
from neo_tui.cli.root import Options, database
from neo_tui.config.errors import UsageError
from neo_tui.journal import entries as journal
from neo_tui.runs.brief import read_brief
from neo_tui.runs.dispatch import dispatch
from neo_tui.runs.flags import OPTIONS, overruled, request_from
from neo_tui.runs.records import Run, run_json
from neo_tui.store.database import Database


@click.command(params=[*OPTIONS], context_settings={"allow_extra_args": True})
@click.argument("name")
@json_option
@click.pass_obj
def run(options: Options, /, name: str, prompt: str, **values: Any) -> int:
    """Start NAME in the background, and print the run's id.

    `neo agents` and `neo pipelines` list the names. It works in its own clone, so your files stay
    as they are until `neo runs merge ID`.

    \b
    neo run developer -p "Add rate limiting" --check "make test"
    neo run review-pr -p 12
    """
    if stray := click.get_current_context().args:
        meant = shlex.join(["neo", "run", name, "-p", " ".join([prompt, *stray]).strip()])
        raise UsageError(f"The goal goes after -p, in quotes: {meant}")
    values |= {"model": options.model, "yolo": options.yolo}
    order, repo, sync, as_json = request_from(name, prompt, **values)

    def announce(started: Run) -> None:
        if not as_json:
            say(started.id)
        elif not sync:
            say_json(run_json(db, started.id))

    db, place = database(), options.place_of(repo) if repo else options.place
    started, notes = dispatch(db, place, order, announce)
    for words in (*notes, *overruled(order, read_brief(db, started.id))):
        note(words)
    return _see_out(db, started.id, as_json) if sync else 0


def _see_out(db: Database, id: str, as_json: bool) -> int:
    from neo_tui.runs.control import wait
    from neo_tui.runs.report import report_of

    seen = 0

    def show_progress() -> None:
        nonlocal seen
        for entry in journal.read(db, after=seen, run_id=id):
            seen = entry.id
            if entry.type == "decision.raised":
                note(f"Waiting for `neo decision answer {entry.data['decision']}`: {entry.text}")
            elif entry.type != "cost":
                note(f"{entry.type} {entry.text}")

    try:
        ended = wait(db, id, watch=show_progress)
    except KeyboardInterrupt:
        note(f"The run goes on. `neo runs cancel {id}` stops it.")
        raise
    if as_json:
        say_json(run_json(db, id))
    else:
        say(report_of(ended))
    return int(ended.status != "completed")
