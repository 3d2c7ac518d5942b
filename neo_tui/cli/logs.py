"""`neo logs`."""

import time
from contextlib import closing

import click

from neo_tui.cli.options import count_option
from neo_tui.cli.output import json_option, print_json, print_note, print_text
from neo_tui.config.format import one_line
from neo_tui.journal.entries import JournalEntry, read
from neo_tui.runs.store import find_run
from neo_tui.store.database import connect
from neo_tui.store.repositories import valid_utf8

POLL_SECONDS = 0.25


@click.command()
@click.option("-f", "--follow", is_flag=True, help="Keep printing. JSON is then an object a line.")
@click.option("--run", metavar="ID", help="Only this run's.")
@click.option("--type", help="Only this type, such as cost, tool, turn or budget.")
@count_option("--last", "The last N.", 50)
@click.option("--short", is_flag=True, help="Only the type and the text.")
@json_option
def logs(
    follow: bool, run: str | None, type: str | None, last: int, short: bool, output: str
) -> None:
    """Show the journal: what happened, and what it cost."""
    type = type and valid_utf8(type)
    with closing(connect()) as db:
        newest = next((each.id for each in read(db, last=1)), 0)
        run_id = None if run is None else find_run(db, run).id
        found = read(db, type, last=last, run_id=run_id)
        if output == "json" and not follow:
            return print_json([entry.as_json() for entry in found])
        if not (found or follow):
            return print_note(
                "Nothing is logged yet." if type is None else f"No entry has type {type}."
            )
        while True:
            for entry in found:
                newest = max(newest, entry.id)
                if output == "json":
                    print_json(entry.as_json())
                else:
                    print_text(_format_entry(entry, short))
            if not follow:
                return
            time.sleep(POLL_SECONDS)
            found = read(db, type, after=newest, run_id=run_id)


def _format_entry(entry: JournalEntry, short: bool) -> str:
    if short:
        return f"{entry.type} {one_line(entry.text, 100)}"
    when = time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(entry.at))
    about = entry.run_id or entry.session_id or ""
    return f"{when}  {about:12}  {entry.type:18}  {one_line(entry.text, 2_000)}"
