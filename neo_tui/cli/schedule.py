"""`neo schedule` and its verbs."""

import time

import click

from neo_tui.cli.output import (
    json_option,
    pass_to_subcommand,
    print_json,
    print_note,
    print_table,
    print_text,
)
from neo_tui.cli.root import GlobalOptions, open_database
from neo_tui.config.errors import UsageError
from neo_tui.config.format import format_local_time, one_line
from neo_tui.config.paths import Project
from neo_tui.runs.order import Order
from neo_tui.store.repositories import valid_utf8
from neo_tui.supervisor import schedules
from neo_tui.supervisor.schedules import Schedule, ScheduledJob, parse_timing
from neo_tui.supervisor.store import is_any_supervisor_running


@click.group(invoke_without_command=True)
@json_option
@click.pass_context
def schedule(context: click.Context, output: str) -> None:
    """Start runs at set times. With no verb, it lists the schedules."""
    if not pass_to_subcommand(context, output=output):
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
    options: GlobalOptions,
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
    from neo_tui.runs.pipeline.definition import parse_argument_pairs

    timing = parse_timing(now := time.time(), **when)
    project, job = options.place_of(repo) if repo else options.project, None
    if options.yolo:
        raise UsageError("--yolo does not go with a schedule, whose runs have nobody watching.")
    if not briefing:
        order = Order(
            agent or "developer",
            prompt or "",
            checks=checks,
            budget_usd=budget,
            model=options.model,
            args=parse_argument_pairs(map(valid_utf8, pairs)),
        )
        job = _build_job(project, order)
    elif prompt or agent or pairs or checks or budget is not None:
        raise UsageError("A briefing starts no run, so it takes only a name and a time.")
    _print_result(
        schedules.add_schedule(open_database(), project, name, timing, job, now), "Added", output
    )


def _build_job(project: Project, order: Order) -> ScheduledJob:
    from msgspec.structs import replace

    from neo_tui.runs.pipeline.registry import require_startable

    require_startable(project, order)
    order = replace(order, goal=valid_utf8(order.goal), checks=tuple(map(valid_utf8, order.checks)))
    return ScheduledJob(order, valid_utf8(project.cwd))


@schedule.command("list")
@json_option
def list_(output: str) -> None:
    """List the schedules of every repository, the soonest first."""
    found = schedules.list_schedules(open_database())
    if output == "json":
        return print_json([each.as_json() for each in found])
    rows = (
        (each.name, str(each.timing), _format_next_time(each), _format_job(each)) for each in found
    )
    print_table(rows, "No schedules yet. `neo schedule add` adds one.")
    if any(each.status == "active" for each in found):
        _warn_if_no_supervisor()


@schedule.command()
@click.argument("name")
@json_option
def pause(name: str, output: str) -> None:
    """Hold a schedule until it is resumed."""
    _print_result(schedules.pause_schedule(open_database(), name), "Paused", output)


@schedule.command()
@click.argument("name")
@json_option
def resume(name: str, output: str) -> None:
    """Let a schedule go on, from its next time."""
    _print_result(schedules.resume_schedule(open_database(), name, time.time()), "Resumed", output)


@schedule.command()
@click.argument("name")
@json_option
def remove(name: str, output: str) -> None:
    """Delete a schedule. Its runs stay."""
    _print_result(
        schedules.remove_schedule(open_database(), name)._replace(next_at=None), "Removed", output
    )


def _print_result(found: Schedule, verb: str, output: str) -> None:
    is_active = found.status == "active"
    if output == "json":
        print_json(found.as_json())
    else:
        next_time = f" Next: {_format_next_time(found)}." if is_active else ""
        print_text(f"{verb} {found.name}.{next_time}")
    if is_active:
        _warn_if_no_supervisor()


def _warn_if_no_supervisor() -> None:
    if not is_any_supervisor_running(open_database()):
        print_note("Nothing is running to fire it. `neo supervise --detach` starts the supervisor.")


def _format_next_time(found: Schedule) -> str:
    return format_local_time(found.next_at) if found.next_at and not found.paused else found.status


def _format_job(found: Schedule) -> str:
    if found.job is None:
        return "a briefing"
    order = found.job.order
    return f"{order.agent} in {found.repository.name}: {one_line(order.goal, 200)}".rstrip(": ")
