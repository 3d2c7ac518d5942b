"""`neo supervisor` and its verbs."""

import math
import time
from pathlib import Path

import click

from neo_tui.cli.count import count_option
from neo_tui.cli.output import json_option, pass_to_verb, say, say_json, say_table
from neo_tui.cli.root import database
from neo_tui.config.paths import abbreviate
from neo_tui.config.wording import age, counted, moment_of, one_line, timestamp
from neo_tui.store.repositories import storable
from neo_tui.supervisor.activity import kind_of, read_activity, sentence_of
from neo_tui.supervisor.names import DEFAULT, checked
from neo_tui.supervisor.overview import Overview, overview_of
from neo_tui.supervisor.records import find_supervisor, how_to_start, list_supervisors
from neo_tui.supervisor.timing import parse_moment

name_option = click.option(
    "--name",
    default=DEFAULT,
    metavar="N",
    callback=lambda _context, _option, name: checked(name),
    help="Which supervisor, if you keep several.",
)


@click.group(invoke_without_command=True)
@name_option
@json_option
@click.pass_context
def supervisor(context: click.Context, name: str, output: str) -> None:
    """Show the supervisor's state and activity. `neo supervise` starts it; --kill stops it."""
    if not pass_to_verb(context, name=name, output=output):
        context.invoke(status, name=name, output=output)


@supervisor.command()
@name_option
@json_option
def status(name: str, output: str) -> None:
    """Say what it is doing, what it has spent, and what comes next."""
    overview = overview_of(db := database(), find_supervisor(db, name))
    if output == "json":
        return say_json(overview.as_json())
    others = [each.name for each in list_supervisors(db) if each.name != name and each.is_running]
    if overview.state == "stopped":
        say(f"The supervisor {name} is not running. {how_to_start(name)}")
    else:
        say(f"The supervisor {name} is running, and {overview.state}.")
    rows = [*_facts(overview), ("Also running", ", ".join(others))]
    if rows := [(label, text) for label, text in rows if text]:
        say_table(rows, "")


def _facts(overview: Overview) -> list[tuple[str, str]]:
    it, coming, asked = overview.supervisor, overview.next_schedule, overview.decisions
    where = f"{it.pid}, started {age(it.started_at)} in {abbreviate(Path(it.folder))}"
    return [
        ("Process", where * (overview.state != "stopped")),
        ("Trouble", one_line(it.trouble, 300)),
        ("Spent", overview.spending * bool(it.started_at)),
        *(("Run", f"{r.id} {r.agent} {r.status}: {r.title}") for r in overview.runs),
        ("Unread", counted(len(overview.unread), "message") * bool(overview.unread)),
        ("Needs you", f"{counted(len(asked), 'decision')}: `neo decision`" * bool(asked)),
        ("Next", f"{coming.name}, {moment_of(coming.next_at or 0)}" if coming else ""),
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
    start = 0 if since is None else parse_moment(since, now)
    end = math.inf if until is None else parse_moment(until, now)
    found = read_activity(database(), name, type and storable(type), start, end, limit)
    if output == "json":
        return say_json([entry.as_json() for entry in found])
    is_new = not find_supervisor(database(), name).started_at
    none = (
        f"The supervisor {name} has never run. {how_to_start(name)}" if is_new else "No activity."
    )
    say_table(((moment_of(e.at), kind_of(e), sentence_of(e)) for e in found), none)


@supervisor.command()
@click.option("--since", default="24h", metavar="TIME", help="24h, unless you say.")
@json_option
def briefing(since: str, output: str) -> None:
    """Say what has happened, and what needs you. It uses no model."""
    from neo_tui.supervisor.briefing import briefing

    start = parse_moment(since, now := time.time())
    headline, markdown = briefing(database(), start, now)
    if output == "json":
        say_json({"since": timestamp(start), "headline": headline, "text": markdown})
    else:
        say(markdown)
