"""`neo run`."""

import shlex
from typing import Any

import click

from neo_tui.cli.options import (
    GlobalOptions,
    json_option,
    open_database,
    output_format,
)
from neo_tui.cli.output import (
    print_note,
    print_result,
)
from neo_tui.config.errors import UsageError
from neo_tui.runs.dispatch import dispatch
from neo_tui.runs.flags import OPTIONS, build_request, list_ignored_options
from neo_tui.runs.spec import read_spec
from neo_tui.runs.store import Run, find_run, read_run_json
from neo_tui.store.database import Database


@click.command(params=[*OPTIONS], context_settings={"allow_extra_args": True})
@click.argument("name")
@json_option
@click.pass_obj
def run(options: GlobalOptions, /, name: str, prompt: str, **values: Any) -> int:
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
    values |= {"model": options.model, "yolo": options.yolo, "output": output_format()}
    order, repo, sync, as_json = build_request(name, prompt, **values)

    def announce(started: Run) -> None:
        if not (sync and as_json):  # The one JSON object comes at the end then.
            print_result(read_run_json(db, started.id), started.id)

    db, project = open_database(), options.find_project(repo) if repo else options.project
    started, notes = dispatch(db, project, order, announce)
    for words in (*notes, *list_ignored_options(order, read_spec(db, started.id))):
        print_note(words)
    return _wait_and_report(db, started.id) if sync else 0


def _wait_and_report(db: Database, id: str) -> int:
    from neo_tui.runs.control import follow
    from neo_tui.runs.report import report_of

    try:
        for entry in follow(db, id):
            if entry.type == "decision.raised":
                print_note(
                    f"Waiting for `neo decision answer {entry.data['decision']}`: {entry.text}"
                )
            elif entry.type != "cost":
                print_note(f"{entry.type} {entry.text}")
    except KeyboardInterrupt:
        print_note(f"The run goes on. `neo runs cancel {id}` stops it.")
        raise
    ended = find_run(db, id)
    print_result(read_run_json(db, id), report_of(ended))
    return int(ended.status != "completed")
