"""`neo supervise`."""

import os
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

import click

from neo_tui.cli.output import complain, json_option, note, say, say_json
from neo_tui.cli.root import Options, database
from neo_tui.cli.supervisor import name_option, status
from neo_tui.config.errors import UsageError
from neo_tui.config.paths import abbreviate
from neo_tui.config.wording import moment_of
from neo_tui.journal.entries import Logged
from neo_tui.store.locks import Held
from neo_tui.supervisor import mail, process
from neo_tui.supervisor.activity import SAID, sentence_of
from neo_tui.supervisor.records import command_for, find_supervisor, how_to_start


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
    options: Options = context.obj
    given = [flag for flag, is_given in {**flags, "unit": unit}.items() if is_given]
    given += ["message"] * (message is not None and given != ["detach"])
    if len(given) > 1:
        raise UsageError(f"Give --{given[0]} or --{given[1]}, not both.")
    if options.yolo:
        raise UsageError("--yolo does not go with a supervisor, which works with nobody watching.")
    if message is not None:
        words = (
            sys.stdin.buffer.read(1 << 20).decode(errors="replace") if message == "-" else message
        )
        id = mail.tell(database(), name, options.place, words)
    match given:
        case ["message"]:
            _acknowledge(name, id, output)
        case ["detach"]:
            _start(options, name, note if output == "json" else say)
            if output == "json":
                context.invoke(status, name=name, output=output)
        case ["status"]:
            context.invoke(status, name=name, output=output)
        case ["kill"]:
            _kill(name, output)
        case ["foreground"]:
            from neo_tui.supervisor.daemon import live

            _check_settings(options)
            place = options.place
            live(name, place, options.model, process.claim(database(), name, place))
        case ["unit"]:
            _print_unit(options, name, str(unit), output)
        case ["attach"]:
            if not find_supervisor(database(), name).is_running:
                raise UsageError(f"The supervisor {name} is not running. {how_to_start(name)}")
            return _view(options, name, output)
        case _:
            _start(options, name, note)
            return _view(options, name, output)
    return None


def _start(options: Options, name: str, tell: Callable[[str], None]) -> None:
    _check_settings(options)
    db, verb = database(), "is running already"
    with suppress(Held):
        process.start(db, name, options.place, options.model)
        verb = "has started"
    it = find_supervisor(db, name)
    tell(f"The supervisor {name} {verb} in {abbreviate(Path(it.folder))} (process {it.pid}).")


def _check_settings(options: Options) -> None:
    """A daemon has no terminal to complain on. With no key, it still has its other duties."""
    from neo_tui.runs.spawn import require_model
    from neo_tui.safety.trust import load_trusted_config

    config = load_trusted_config(options.place, {"model": options.model})
    for problem in config.problems:
        note(problem)
    try:
        require_model(config.settings, options.model or config.settings.supervisor.model)
    except UsageError as error:
        note(f"It cannot use a model yet. {error}")


def _acknowledge(name: str, id: int, output: str) -> None:
    is_running = find_supervisor(database(), name).is_running
    if output == "json":
        say_json({"id": id, "name": name, "running": is_running})
    else:
        say(f"{'Sent to' if is_running else 'Kept for'} the supervisor {name}.")
    if not is_running:
        note(f"It is not running, so the message waits. {how_to_start(name)}")


def _kill(name: str, output: str) -> None:
    was_running = process.stop(database(), name)
    if output == "json":
        say_json({"name": name, "running": False, "was_running": was_running})
    else:
        say(f"The supervisor {name} {'has stopped' if was_running else 'is not running'}.")


def _print_unit(options: Options, name: str, kind: str, output: str) -> None:
    from neo_tui.supervisor.units import launchd_unit, systemd_unit

    text = (launchd_unit if kind == "launchd" else systemd_unit)(name, options.place, options.model)
    if output == "json":
        say_json({"kind": kind, "text": text})
    else:
        say(text)


def _view(options: Options, name: str, output: str) -> int:
    has_screen = sys.stdin.isatty() and sys.stdout.isatty() and os.getenv("TERM") != "dumb"
    if has_screen and output == "text" and not options.plain:
        from neo_tui.cli.opening import prepare
        from neo_tui.tui.app import NeoApp

        app = NeoApp(prepare(options, False, None)[0], first_action=("supervisor", name))
        app.run()
        ended = app.return_code or 0
    else:
        from neo_tui.plain.supervising import follow, listen

        # A script's stdin may hold anything, such as the rest of the script.
        if listens := options.plain or sys.stdin.isatty():
            note("Each line that you type goes to it. Ctrl+C leaves it running.")
        left = listen(name, options.place, complain) if listens else None
        follow(database(), name, partial(_show, output), left)
        ended = 0
    if find_supervisor(database(), name).is_running:
        note(f"The supervisor goes on. {command_for(name, '--kill')} stops it.")
    return ended


def _show(output: str, entry: Logged) -> None:
    if output != "text":
        return say_json(entry.as_json())
    is_long = entry.type in (SAID, "supervisor.briefing")
    say(f"{moment_of(entry.at)}  {entry.data['words'] if is_long else sentence_of(entry)}")
    if id := entry.type == "decision.raised" and entry.data["decision"]:
        say(f"Read it with `neo decision get {id}`, and then `neo decision answer {id} ANSWER`.")
