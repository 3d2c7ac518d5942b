"""`neo cost`, `neo logs` and `neo log`: read and write the journal."""

import re
import time

import click

from neo_tui.cli.options import FREE_TEXT, GlobalOptions, count_option, json_option, open_database
from neo_tui.cli.output import format_table, print_result
from neo_tui.config.errors import UsageError
from neo_tui.config.format import one_line
from neo_tui.journal.entries import MAX_TEXT, JournalEntry, Origin, read, write
from neo_tui.store.repositories import repository_id, valid_utf8

POLL_SECONDS = 0.25
RESERVED_TYPES = ("cost", "budget", "run", "tool", "turn", "step", "supervisor", "schedule")


@click.command()
@click.option("--repo", metavar="PATH", help="Only this repository.")
@click.option("--since", metavar="TIME", help="List each day since 7d ago, or 2027-03-01.")
@click.option("--short", is_flag=True, help="One line.")
@json_option
@click.pass_obj
def cost(options: GlobalOptions, repo: str | None, since: str | None, short: bool) -> None:
    """Show what was spent today and in all, by agent, model and repository."""
    from neo_tui.journal.spending import DAY_HEADINGS, cost_report

    if short and since:
        raise UsageError("--short prints no days. Leave out --since or --short.")
    project = options.find_project(repo) if repo else None
    report = cost_report(open_database(), project, since or "")
    table = format_table([("", "today", "all time"), *report.rows()])
    if days := report.day_rows():
        table += ["", *format_table([DAY_HEADINGS, *days])]
    line = f"{report.today} today, {report.all_time} in all"
    print_result(report.as_json(), line if short else table)


@click.command()
@click.option("-f", "--follow", is_flag=True, help="Keep printing. JSON is then an object a line.")
@click.option("--run", metavar="ID", help="Only this run's.")
@click.option("--type", help="Only this type, such as cost, tool, turn or budget.")
@count_option("--last", "The last N.", 50)
@click.option("--short", is_flag=True, help="Only the type and the text.")
@json_option
def logs(follow: bool, run: str | None, type: str | None, last: int, short: bool) -> None:
    """Show the journal: what happened, and what it cost."""
    from neo_tui.runs.store import find_run

    db, type = open_database(), type and valid_utf8(type)
    newest = next((each.id for each in read(db, last=1)), 0)
    run_id = None if run is None else find_run(db, run).id
    found = read(db, type, last=last, run_id=run_id)
    if not follow:
        empty = "Nothing is logged yet." if type is None else f"No entry has type {type}."
        lines = [_format_entry(entry, short) for entry in found]
        return print_result([entry.as_json() for entry in found], lines, empty)
    while True:
        for entry in found:
            newest = max(newest, entry.id)
            print_result(entry.as_json(), _format_entry(entry, short))
        time.sleep(POLL_SECONDS)
        found = read(db, type, after=newest, run_id=run_id)


def _format_entry(entry: JournalEntry, short: bool) -> str:
    if short:
        return f"{entry.type} {one_line(entry.text, 100)}"
    when = time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(entry.at))
    about = entry.run_id or entry.session_id or ""
    return f"{when}  {about:12}  {entry.type:18}  {one_line(entry.text, 2_000)}"


def validate_custom_type(word: str, noun: str) -> str:
    """Validate a type that the user chose. It has no dot, so it cannot pass for one of neo's."""
    if not re.fullmatch(r"[a-z][a-z0-9_-]{0,39}", word := word.lower()) or word in RESERVED_TYPES:
        raise UsageError(f"The {noun} is one short word, and none of {', '.join(RESERVED_TYPES)}.")
    return word


@click.command(context_settings=FREE_TEXT)
@click.argument("kind")
@click.argument("text", nargs=-1, required=True)
@click.option("--run", metavar="ID", help="About this run.")
@json_option
@click.pass_obj
def log(options: GlobalOptions, kind: str, text: tuple[str, ...], run: str | None) -> None:
    """Write in the journal. KIND is a word of yours, or one that a run's fresh context is given:
    progress, checkpoint, next_step, learning or blocker."""
    from neo_tui.runs.store import find_run

    kind, words = validate_custom_type(kind, "kind"), valid_utf8(" ".join(text).strip())
    if not 0 < len(words) <= MAX_TEXT:
        raise UsageError(f"An entry needs some text, of at most {MAX_TEXT:,} characters.")
    db = open_database()
    origin = Origin(repository_id(db, options.project)) if run is None else find_run(db, run).origin
    id = write(db, origin, kind, words)
    logged = {"id": id, "type": kind, "text": words, "run_id": origin.run_id}
    print_result(logged, f"Logged entry {id}.")
