"""`neo supervise`."""

import os
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

import click

from neo_tui.cli.output import json_option, print_error, print_json, print_note, print_text
from neo_tui.cli.root import GlobalOptions, open_database
from neo_tui.cli.supervisor import name_option, status
from neo_tui.config.errors import UsageError
from neo_tui.config.format import format_local_time
from neo_tui.config.paths import abbreviate
from neo_tui.journal.entries import JournalEntry
from neo_tui.store.locks import LockHeld
from neo_tui.supervisor import messages, process
from neo_tui.supervisor.messages import REPLY_ENTRY, format_activity
from neo_tui.supervisor.store import find_supervisor, format_start_hint, format_supervise_command


@click.command()
@click.option("-d", "--detach", is_flag=True, help="Only start it.")
@click.option("--attach", is_flag=True, help="Only open its live view.")
@click.option("--status", is_flag=True, help="Say how it stands.")
@click.option("--kill", is_flag=True, help="Stop it. Its runs go on.")
@click.option("-m", "--message", metavar="TEXT", help="Give it a goal. With -, from stdin.")
@click.option("--foreground", is_flag=True, help="Be the daemon, as under a service manager.")
@click.option(
    "--unit",
    type=click.Choice(["systemd", "launchd"], case_sensitive=False),
    is_flag=False,
    flag_value="launchd" if sys.platform == "darwin" else "systemd",
    help="Print a unit that keeps it running.",
)
@name_option
@json_option
@click.pass_context
def supervise(
    context: click.Context,
    /,
    name: str,
    message: str | None,
    unit: str | None,
    output: str,
    **flags: bool,
) -> int | None:
    """Start the supervisor, and open its live view. Give it a goal in plain words: it starts agents
    and pipelines, follows them, and asks through decisions. It also fires the schedules."""
    options: GlobalOptions = context.obj
    given = [flag for flag, is_given in {**flags, "unit": unit}.items() if is_given]
    if message is not None and given != ["detach"]:
        given.append("message")
    if len(given) > 1:
        raise UsageError(f"Give --{given[0]} or --{given[1]}, not both.")
    if options.yolo:
        raise UsageError("--yolo does not go with a supervisor, which works with nobody watching.")
    if message is not None:
        words = (
            sys.stdin.buffer.read(1 << 20).decode(errors="replace") if message == "-" else message
        )
        id = messages.send_user_message(open_database(), name, options.project, words)
    match given:
        case ["message"]:
            _print_message_status(name, id, output)
        case ["detach"]:
            _start(options, name, print_note if output == "json" else print_text)
            if output == "json":
                context.invoke(status, name=name, output=output)
        case ["status"]:
            context.invoke(status, name=name, output=output)
        case ["kill"]:
            _kill(name, output)
        case ["foreground"]:
            from neo_tui.supervisor.daemon import run_daemon

            _check_settings(options)
            project = options.project
            run_daemon(
                name,
                project,
                options.model,
                process.register_foreground(open_database(), name, project),
            )
        case ["unit"]:
            _print_unit(options, name, str(unit), output)
        case ["attach"]:
            if not find_supervisor(open_database(), name).is_running:
                raise UsageError(f"The supervisor {name} is not running. {format_start_hint(name)}")
            return _open_live_view(options, name, output)
        case _:
            _start(options, name, print_note)
            return _open_live_view(options, name, output)
    return None


def _start(options: GlobalOptions, name: str, tell: Callable[[str], None]) -> None:
    _check_settings(options)
    db, verb = open_database(), "is running already"
    with suppress(LockHeld):
        process.start(db, name, options.project, options.model)
        verb = "has started"
    it = find_supervisor(db, name)
    tell(f"The supervisor {name} {verb} in {abbreviate(Path(it.folder))} (process {it.pid}).")


def _check_settings(options: GlobalOptions) -> None:
    """Report problems in the settings now, since the daemon has no terminal.

    A missing key is only a warning, since the supervisor's other work needs no model.
    """
    from neo_tui.runs.spawn import require_model
    from neo_tui.safety.trust import load_trusted_config

    config = load_trusted_config(options.project, {"model": options.model})
    for problem in config.problems:
        print_note(problem)
    try:
        require_model(config.settings, options.model or config.settings.supervisor.model)
    except UsageError as error:
        print_note(f"It cannot use a model yet. {error}")


def _print_message_status(name: str, id: int, output: str) -> None:
    is_running = find_supervisor(open_database(), name).is_running
    if output == "json":
        print_json({"id": id, "name": name, "running": is_running})
    else:
        print_text(f"{'Sent to' if is_running else 'Kept for'} the supervisor {name}.")
    if not is_running:
        print_note(f"It is not running, so the message waits. {format_start_hint(name)}")


def _kill(name: str, output: str) -> None:
    was_running = process.stop(open_database(), name)
    if output == "json":
        print_json({"name": name, "running": False, "was_running": was_running})
    else:
        print_text(f"The supervisor {name} {'has stopped' if was_running else 'is not running'}.")


def _print_unit(options: GlobalOptions, name: str, kind: str, output: str) -> None:
    from neo_tui.supervisor.process import launchd_unit, systemd_unit

    text = (launchd_unit if kind == "launchd" else systemd_unit)(
        name, options.project, options.model
    )
    if output == "json":
        print_json({"kind": kind, "text": text})
    else:
        print_text(text)


def _open_live_view(options: GlobalOptions, name: str, output: str) -> int:
    has_screen = sys.stdin.isatty() and sys.stdout.isatty() and os.getenv("TERM") != "dumb"
    if has_screen and output == "text" and not options.plain:
        from neo_tui.cli.startup import prepare_startup
        from neo_tui.tui.app import NeoApp

        app = NeoApp(prepare_startup(options, False, None)[0], first_action=("supervisor", name))
        app.run()
        ended = app.return_code or 0
    else:
        from neo_tui.plain.supervisor_view import follow_activity, forward_stdin

        # A script's stdin may hold anything, such as the rest of the script.
        if listens := options.plain or sys.stdin.isatty():
            print_note("Each line that you type goes to it. Ctrl+C leaves it running.")
        left = forward_stdin(name, options.project, print_error) if listens else None
        follow_activity(open_database(), name, partial(_print_entry, output), left)
        ended = 0
    if find_supervisor(open_database(), name).is_running:
        print_note(f"The supervisor goes on. {format_supervise_command(name, '--kill')} stops it.")
    return ended


def _print_entry(output: str, entry: JournalEntry) -> None:
    if output != "text":
        return print_json(entry.as_json())
    is_long = entry.type in (REPLY_ENTRY, "supervisor.briefing")
    text = entry.data["words"] if is_long else format_activity(entry)
    print_text(f"{format_local_time(entry.at)}  {text}")
    if id := entry.type == "decision.raised" and entry.data["decision"]:
        print_text(
            f"Read it with `neo decision get {id}`, and then `neo decision answer {id} ANSWER`."
        )
