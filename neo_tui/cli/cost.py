"""`neo cost`."""

from contextlib import closing

import click

from neo_tui.cli.output import json_option, print_json, print_table, print_text
from neo_tui.cli.root import GlobalOptions
from neo_tui.journal.spending import cost_report
from neo_tui.store.database import connect


@click.command()
@click.option("--repo", metavar="PATH", help="Only this repository.")
@click.option("--short", is_flag=True, help="One line.")
@json_option
@click.pass_obj
def cost(options: GlobalOptions, repo: str | None, short: bool, output: str) -> None:
    """Show what was spent today and in all, by agent, model and repository."""
    with closing(connect()) as db:
        report = cost_report(db, options.place_of(repo) if repo else None)
    if output == "json":
        print_json(report.as_json())
    elif short:
        print_text(f"{report.today} today, {report.all_time} in all")
    else:
        print_table([("", "today", "all time"), *report.rows()], "")
