"""`neo schedule` and its verbs."""

import time

import click

from neo_tui.cli.output import json_option, note, pass_to_verb, say, say_json, say_table
from neo_tui.cli.root import Options, database
from neo_tui.config.errors import UsageError
from neo_tui.config.paths import Place
from neo_tui.config.wording import moment_of, one_line
from neo_tui.runs.order import Order
from neo_tui.store.repositories import storable
from neo_tui.supervisor import schedules
from neo_tui.supervisor.records import any_running
from neo_tui.supervisor.schedules import Job, Schedule
from neo_tui.supervisor.timing import parse_timing


@click.group(invoke_without_command=True)
@json_option
@click.pass_context
def schedule(context: click.Context, output: str) -> None:
    """Start runs at set times. With no verb, it lists the schedules."""
    if not pass_to_verb(context, output=output):
        context.invoke(list_, output=output)


@schedule.command()
@click.argument("name")
@click.option("-p", "--prompt", metavar="TEXT", help="The goal of each run.")
@click.option("--cron", metavar="EXPR", help="Such as '30 2 * * 1-5', or @daily.")
@click.option("--tz", metavar="ZONE", help="Such as Europe/Paris. This machine's, unless you say.")
@click.option("--every", metavar="TIME", help="Such as 15m or 6h.")
@click.option("--at", metavar="TIME", help="Once: 09:00, 2h or '2027-03-01 09:00'.")
@click.option("--agent", metavar="NAME", help="An agent or a pipeline. developer, unless you say.")
@click.option("--arg", "pairs", multiple=True, metavar="KEY=VALUE", help="For a pipeline.")
@click.option("--check", "checks", multiple=True, metavar="COMMAND", help="What must pass.")
@click.option("--budget", type=float, metavar="USD", help="For each run.")
@click.option("--repo", metavar="PATH", help="Another repository than this one.")
@click.option("--briefing", is_flag=True, help="No run: put a briefing in the inbox.")
@json_option
@click.pass_obj
def add(
    options: Options,
    /,
    name: str,
    prompt: str | None,
    agent: str | None,
    pairs: tuple[str, ...],
    checks: tuple[str, ...],
    budget: float | None,
    repo: str | None,
    briefing: bool,
    output: str,
    **when: str | None,
) -> None:
    """Add a schedule. Its runs work on local branches, and cannot push."""
    from neo_tui.runs.pipeline.arguments import split_pairs

    timing = parse_timing(now := time.time(), **when)
    place, job = options.place_of(repo) if repo else options.place, None
    if options.yolo:
        raise UsageError("--yolo does not go with a schedule, whose runs have nobody watching.")
    if not briefing:
        order = Order(
            agent or "developer",
            prompt or "",
            checks=checks,
            budget_usd=budget,
            model=options.model,
            args=split_pairs(map(storable, pairs)),
        )
        job = _job(place, order)
    elif prompt or agent or pairs or checks or budget is not None:
        raise UsageError("A briefing starts no run, so it takes only a name and a time.")
    _report(schedules.add_schedule(database(), place, name, timing, job, now), "Added", output)


def _job(place: Place, order: Order) -> Job:
    from msgspec.structs import replace

    from neo_tui.supervisor.catalog import require_startable

    require_startable(place, order)
    order = replace(order, goal=storable(order.goal), checks=tuple(map(storable, order.checks)))
    return Job(order, storable(place.cwd))


@schedule.command("list")
@json_option
def list_(output: str) -> None:
    """List the schedules of every repository, the soonest first."""
    found = schedules.list_schedules(database())
    if output == "json":
        return say_json([each.as_json() for each in found])
    rows = ((each.name, str(each.timing), _next(each), _work(each)) for each in found)
    say_table(rows, "No schedules yet. `neo schedule add` adds one.")
    if any(each.status == "active" for each in found):
        _warn_if_unserved()


@schedule.command()
@click.argument("name")
@json_option
def pause(name: str, output: str) -> None:
    """Hold a schedule until it is resumed."""
    _report(schedules.pause_schedule(database(), name), "Paused", output)


@schedule.command()
@click.argument("name")
@json_option
def resume(name: str, output: str) -> None:
    """Let a schedule go on, from its next time."""
    _report(schedules.resume_schedule(database(), name, time.time()), "Resumed", output)


@schedule.command()
@click.argument("name")
@json_option
def remove(name: str, output: str) -> None:
    """Delete a schedule. Its runs stay."""
    _report(schedules.remove_schedule(database(), name)._replace(next_at=None), "Removed", output)


def _report(found: Schedule, verb: str, output: str) -> None:
    is_active = found.status == "active"
    if output == "json":
        say_json(found.as_json())
    else:
        say(f"{verb} {found.name}." + f" Next: {_next(found)}." * is_active)
    if is_active:
        _warn_if_unserved()


def _warn_if_unserved() -> None:
    if not any_running(database()):
        note("Nothing is running to fire it. `neo supervise --detach` starts the supervisor.")


def _next(found: Schedule) -> str:
    return moment_of(found.next_at) if found.next_at and not found.paused else found.status


def _work(found: Schedule) -> str:
    if found.job is None:
        return "a briefing"
    order = found.job.order
    return f"{order.agent} in {found.repository.name}: {one_line(order.goal, 200)}".rstrip(": ")
