"""`neo reports`."""

import click

from neo_tui.cli.output import json_option, print_json, print_table, print_text
from neo_tui.cli.root import open_database
from neo_tui.config.format import format_age
from neo_tui.runs.store import ENDED, find_run, list_runs, read_run_json


@click.command()
@click.argument("id", required=False)
@json_option
def reports(id: str | None, output: str) -> None:
    """List the runs that have ended with a result, or print one's as Markdown."""
    db = open_database()
    if id is not None:
        from neo_tui.runs.report import report_of

        report = report_of(run := find_run(db, id))
        if output == "json":
            return print_json(read_run_json(db, run.id) | {"report": report})
        return print_text(report)
    found = [run for run in list_runs(db, statuses=ENDED) if run.result_json]
    if output == "json":
        return print_json([read_run_json(db, run.id) for run in found])
    rows = (
        (run.id, run.status, run.agent, format_age(run.ended_at or 0), run.title) for run in found
    )
    print_table(rows, "No run has ended with a result yet.")
