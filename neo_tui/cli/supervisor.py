"""`neo supervisor` and its verbs."""

import math
import time
from pathlib import Path

import click

from neo_tui.cli.options import count_option
from neo_tui.cli.output import json_option, pass_to_subcommand, print_json, print_table, print_text
from neo_tui.cli.root import open_database
from neo_tui.config.format import format_age, format_local_time, iso_time, one_line, pluralize
from neo_tui.config.paths import abbreviate
from neo_tui.store.repositories import valid_utf8
from neo_tui.supervisor.messages import activity_type, format_activity, read_activity
from neo_tui.supervisor.schedules import parse_time
from neo_tui.supervisor.status import SupervisorStatus, read_supervisor_status
from neo_tui.supervisor.store import (
    DEFAULT_NAME,
    find_supervisor,
    format_start_hint,
    list_supervisors,
    validate_name,
)

name_option = click.option(
    "--name",
    default=DEFAULT_NAME,
    metavar="N",
    callback=lambda _context, _option, name: validate_name(name),
    help="Which supervisor, if you keep several.",
)


@click.group(invoke_without_command=True)
@name_option
@json_option
@click.pass_context
def supervisor(context: click.Context, name: str, output: str) -> None:
    """Show the supervisor's state and activity. `neo supervise` starts it; --kill stops it."""
    if not pass_to_subcommand(context, name=name, output=output):
        context.invoke(status, name=name, output=output)


@supervisor.command()
@name_option
@json_option
def status(name: str, output: str) -> None:
    """Say what it is doing, what it has spent, and what comes next."""
    overview = read_supervisor_status(db := open_database(), find_supervisor(db, name))
    if output == "json":
        return print_json(overview.as_json())
    others = [each.name for each in list_supervisors(db) if each.name != name and each.is_running]
    if overview.state == "stopped":
        print_text(f"The supervisor {name} is not running. {format_start_hint(name)}")
    else:
        print_text(f"The supervisor {name} is running, and {overview.state}.")
    rows = [*_status_rows(overview), ("Also running", ", ".join(others))]
    if rows := [(label, text) for label, text in rows if text]:
        print_table(rows, "")


def _status_rows(overview: SupervisorStatus) -> list[tuple[str, str]]:
    it, coming, asked = overview.supervisor, overview.next_schedule, overview.decisions
    where = f"{it.pid}, started {format_age(it.started_at)} in {abbreviate(Path(it.folder))}"
    return [
        ("Process", where if overview.state != "stopped" else ""),
        ("Trouble", one_line(it.trouble, 300)),
        ("Spent", overview.spending if it.started_at else ""),
        *(("Run", f"{r.id} {r.agent} {r.status}: {r.title}") for r in overview.runs),
        ("Unread", pluralize(len(overview.unread), "message") if overview.unread else ""),
        ("Needs you", f"{pluralize(len(asked), 'decision')}: `neo decision`" if asked else ""),
        ("Next", f"{coming.name}, {format_local_time(coming.next_at or 0)}" if coming else ""),
    ]


@supervisor.command()
@click.option("--type", help="Only this type, such as message, dispatch, schedule or cost.")
@click.option("--since", metavar="TIME", help="Such as 2h, 09:00 or 2027-03-01.")
@click.option("--until", metavar="TIME", help="Likewise.")
@count_option("--limit", "The last N.", 50)
@name_option
@json_option
def activity(
    type: str | None, since: str | None, until: str | None, limit: int, name: str, output: str
) -> None:
    """List what it has heard, said and started, oldest first."""
    now = time.time()
    start = 0 if since is None else parse_time(since, now)
    end = math.inf if until is None else parse_time(until, now)
    found = read_activity(open_database(), name, type and valid_utf8(type), start, end, limit)
    if output == "json":
        return print_json([entry.as_json() for entry in found])
    is_new = not find_supervisor(open_database(), name).started_at
    none = (
        f"The supervisor {name} has never run. {format_start_hint(name)}"
        if is_new
        else "No activity."
    )
    print_table(
        ((format_local_time(e.at), activity_type(e), format_activity(e)) for e in found), none
    )


@supervisor.command()
@click.option("--since", default="24h", metavar="TIME", help="24h, unless you say.")
@json_option
def briefing(since: str, output: str) -> None:
    """Say what has happened, and what needs you. It uses no model."""
    from neo_tui.supervisor.briefing import build_briefing

    start = parse_time(since, now := time.time())
    headline, markdown = build_briefing(open_database(), start, now)
    if output == "json":
        print_json({"since": iso_time(start), "headline": headline, "text": markdown})
    else:
        print_text(markdown)
