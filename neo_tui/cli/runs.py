"""`neo runs` and its verbs."""

import signal
import string
import sys

import click

from neo_tui.cli.count import count_option
from neo_tui.cli.output import (
    json_option,
    note,
    pass_to_verb,
    say,
    say_json,
    say_json_array,
    say_table,
)
from neo_tui.cli.root import Options, database
from neo_tui.config.errors import UsageError, suggest
from neo_tui.config.wording import age, duration, spent
from neo_tui.runs.records import (
    STATUSES,
    Headline,
    Run,
    Status,
    find_run,
    list_headlines,
    list_runs_json,
    remarks_on,
    run_json,
)

SHOWN = 30  # on a terminal, unless --last says otherwise


class _IdOrVerb(click.Group):
    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        if args[0] in self.commands:
            return super().resolve_command(ctx, args)
        if args[0].strip(string.hexdigits) and not ctx.resilient_parsing:  # No id has such letters.
            hint = suggest(args[0], self.commands) or f" The verbs are {', '.join(self.commands)}."
            raise UsageError(f"{args[0]!r} is neither a run's id nor a verb.{hint}")
        return super().resolve_command(ctx, ["show", *args])


def _report(output: str, run: Run, words: str = "") -> None:
    if output == "json":
        say_json(run_json(database(), run.id))
    else:
        say(words or f"Run {run.id} is {run.status}.")


@click.group(cls=_IdOrVerb, invoke_without_command=True, subcommand_metavar="[ID | VERB ID]")
@click.option(
    "--status", multiple=True, type=click.Choice(STATUSES, case_sensitive=False), help="Only these."
)
@count_option("--last", "Only the newest N.")
@click.option("--steps", is_flag=True, help="Also the runs that are pipelines' steps.")
@click.option("--repo", metavar="PATH", help="Only this repository's.")
@click.option("--short", is_flag=True, help="Only the id, the status and the title.")
@json_option
@click.pass_context
def runs(
    context: click.Context,
    status: tuple[Status, ...],
    last: int | None,
    steps: bool,
    repo: str | None,
    short: bool,
    output: str,
) -> None:
    """List background runs, newest first. An ID may be any unique prefix."""
    if pass_to_verb(context, output=output, short=short):
        return None
    is_cut = last is None and sys.stdout.isatty()
    place = context.obj.place_of(repo) if repo else None
    if output == "json":
        return say_json_array(list_runs_json(database(), place, status, last, steps))
    found = list_headlines(database(), place, status, SHOWN if is_cut else last, steps)
    empty = (
        "No run matches."
        if status or repo
        else "No runs yet. `neo run developer -p TEXT` starts one."
    )
    say_table(map(_short_row if short else _row, found), empty)
    if is_cut and len(found) == SHOWN:
        note(f"These are the newest {SHOWN}. --last shows more.")


def _short_row(run: Run | Headline) -> tuple[str, ...]:
    return run.id, run.status, run.title


def _row(run: Headline) -> tuple[str, ...]:
    id, status, agent, title, step, created_at, seconds, usd, unpriced = run
    title = f"{title} · {step}" if step else title
    return id, status, agent, age(created_at), duration(seconds), spent(usd, unpriced), title


@runs.command()
@click.argument("id")
@click.option("--short", is_flag=True, help="Only the id, the status and the title.")
@json_option
def show(id: str, short: bool, output: str) -> None:
    """Show a run's state and result. `neo runs ID` is the same."""
    from neo_tui.journal.decisions import list_decisions
    from neo_tui.runs.report import report_of

    run = find_run(db := database(), id)
    asked = list_decisions(db, run.id, pending=True)
    more = [f"Needs you: {each.question} See `neo decision get {each.id}`." for each in asked]
    more += [
        each for each in remarks_on(db, run.id) if each not in (run.result or {}).get("notes", ())
    ]
    _report(
        output, run, "  ".join(_short_row(run)) if short else "\n\n".join([report_of(run), *more])
    )


@runs.command()
@click.argument("id")
@json_option
def diff(id: str, output: str) -> None:
    """Show the work that a run has committed."""
    from neo_tui.runs import control

    files = control.diff(database(), id)
    if output == "json":
        return say_json([{"path": file.path, "diff": file.diff} for file in files])
    if not files:
        return note("The run has committed no changes.")
    say(
        "".join(file.diff or f"{file.path}: no text to show\n" for file in files).removesuffix("\n")
    )


@runs.command()
@click.argument("id")
@click.option("--squash", is_flag=True, help="As one commit.")
@click.option("--apply", is_flag=True, help="Leave it uncommitted.")
@click.option("--here", is_flag=True, help="Even if the run started from another branch.")
@json_option
@click.pass_obj
def merge(options: Options, id: str, squash: bool, apply: bool, here: bool, output: str) -> None:
    """Put a run's own work on the branch that it started from. On a conflict, nothing changes."""
    from neo_tui.runs import control

    if squash and apply:
        raise UsageError("Give --squash or --apply, not both.")
    for number in (signal.SIGTERM, signal.SIGHUP):  # So that neo ends no sooner than the merge.
        signal.signal(number, signal.default_int_handler)
    merged = control.merge(
        database(),
        id,
        options.folder,
        "squash" if squash else "apply" if apply else "commits",
        here,
    )
    if output == "json":
        return say_json({"how": merged.how, "files": merged.files, "summary": merged.summary})
    say(merged.summary)


@runs.command()
@click.argument("id")
@click.pass_obj
def shell(options: Options, id: str) -> int:
    """Open your shell in a run's clone, inside the sandbox."""
    from neo_tui.runs import control

    return control.shell(database(), id, options.yolo)


@runs.command(context_settings={"ignore_unknown_options": True, "help_option_names": ["--help"]})
@click.argument("id")
@click.argument("text", nargs=-1, required=True)
@json_option
def nudge(id: str, text: tuple[str, ...], output: str) -> None:
    """Tell a run something. It hears it at its next tool call."""
    from neo_tui.runs import control

    run = control.nudge(database(), id, " ".join(text))
    when = "when it is resumed" if run.status in control.RESUMABLE else "at its next tool call"
    words = "Each of its agents hears it from now on." if run.is_pipeline else ""
    _report(output, run, words or f"Run {run.id} will hear it {when}.")


@runs.command()
@click.argument("id")
@json_option
def pause(id: str, output: str) -> None:
    """Save a run's work and stop it for now."""
    from neo_tui.runs import control

    _report(output, control.pause(database(), id))


@runs.command()
@click.argument("id")
@json_option
def resume(id: str, output: str) -> None:
    """Go on with a run that is paused, interrupted or failed."""
    from neo_tui.runs import control

    _report(output, control.resume(database(), id))


@runs.command()
@click.argument("id")
@json_option
def cancel(id: str, output: str) -> None:
    """Save a run's work and stop it for good."""
    from neo_tui.runs import control

    _report(output, control.cancel(database(), id))


@runs.command()
@click.argument("id")
@click.option("--force", is_flag=True, help="Give up work that is only in the clone.")
@json_option
def remove(id: str, force: bool, output: str) -> None:
    """Delete a run and its clone. Its branch stays."""
    from neo_tui.runs import control

    run = find_run(db := database(), id)
    was = run_json(db, run.id)
    for words in control.remove(db, run.id, force):
        note(words)
    if output == "json":
        return say_json(was)
    say(f"Removed run {run.id}.")
