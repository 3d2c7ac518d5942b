"""`neo run`."""

import json
import shlex
from typing import Any

import click

from neo_tui.cli.output import json_option, note, say, say_json
from neo_tui.cli.root import Options, database
from neo_tui.config.errors import UsageError
from neo_tui.journal import entries as journal
from neo_tui.runs.dispatch import dispatch
from neo_tui.runs.order import GIT_STRATEGIES, MACHINES, Order
from neo_tui.runs.pipeline.arguments import split_pairs
from neo_tui.runs.records import PRIORITIES, Run, run_json
from neo_tui.store.database import Database


@click.command(context_settings={"allow_extra_args": True})
@click.argument("name")
@click.option("-p", "--prompt", default="", metavar="TEXT", help="The goal.")
@click.option("--arg", "pairs", multiple=True, metavar="KEY=VALUE", help="A pipeline's argument.")
@click.option("--repo", metavar="PATH", help="Another repository than this one.")
@click.option("--branch", metavar="NAME", help="A new branch, or one to go on from.")
@click.option(
    "--priority",
    type=click.Choice(PRIORITIES, case_sensitive=False),
    default="medium",
    help="Its place in the queue.",
)
@click.option("--meta", metavar="JSON", help="Kept with the run, for your own tools.")
@click.option("--sync/--detach", help="Wait for the end, or (the default) only print the id.")
@click.option(
    "--git-strategy",
    type=click.Choice(GIT_STRATEGIES, case_sensitive=False),
    default="local",
    help="local (the default): nothing leaves this machine. branch: push it when it completes. "
    "pr: also open a pull request. merge, for epic: also merge each story once its checks pass.",
)
@click.option(
    "--on",
    type=click.Choice(MACHINES, case_sensitive=False),
    default="local",
    help="Where it works: here, or on a node of runs.cluster.",
)
@click.option("--budget", "budget_usd", type=float, metavar="USD", help="Ask before spending more.")
@click.option("--with-changes", is_flag=True, help="Take uncommitted work along.")
@click.option("--criteria", multiple=True, metavar="TEXT", help="What must be true at the end.")
@click.option("--check", "checks", multiple=True, metavar="COMMAND", help="What must pass.")
@click.option("--constraint", "constraints", multiple=True, metavar="TEXT", help="A rule to keep.")
@json_option
@click.pass_obj
def run(
    options: Options,
    /,
    name: str,
    prompt: str,
    pairs: tuple[str, ...],
    repo: str | None,
    meta: str | None,
    sync: bool,
    output: str,
    **terms: Any,
) -> int:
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
    try:
        parsed = None if meta is None else json.loads(meta)
    except (ValueError, RecursionError) as error:
        raise UsageError(f"--meta is not JSON: {error}.") from None
    terms |= {"meta": parsed, "args": split_pairs(pairs)}
    order = Order(name, prompt, model=options.model, yolo=options.yolo, **terms)

    def announce(started: Run) -> None:
        if output != "json":
            say(started.id)
        elif not sync:
            say_json(run_json(db, started.id))

    db, place = database(), options.place_of(repo) if repo else options.place
    started, notes = dispatch(db, place, order, announce)
    for words in notes:
        note(words)
    return _see_out(db, started.id, output) if sync else 0


def _see_out(db: Database, id: str, output: str) -> int:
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
    if output == "json":
        say_json(run_json(db, id))
    else:
        say(report_of(ended))
    return int(ended.status != "completed")
