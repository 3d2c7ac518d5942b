"""`neo memory` and its verbs."""

from collections import Counter
from typing import Any

import click
from msgspec.structs import replace

from neo_tui.cli.count import count_option
from neo_tui.cli.output import F, json_option, note, pass_to_verb, say, say_json, say_table
from neo_tui.cli.root import Options, database
from neo_tui.config.errors import UsageError
from neo_tui.config.wording import age, counted, one_line
from neo_tui.memory import meaning
from neo_tui.memory.notes import KINDS, Note, Reach, find_note, history_of, list_notes
from neo_tui.memory.search import PAGE, search_notes
from neo_tui.memory.writing import Writer, parse_expiry, tags_in
from neo_tui.session.notebook import person_at
from neo_tui.store.database import Database
from neo_tui.store.repositories import repository_id, repository_ids, storable

_SEVERITIES = ("critical", "warning", "suggestion")


def _field_options(command: F) -> F:
    """They set a note's fields, or choose notes by them."""
    for option in (
        json_option,
        click.option("--outcome", metavar="TEXT", help="How a task ended."),
        click.option("--source", metavar="TEXT", help="Where it was learnt."),
        click.option("--tags", metavar="A,B", help="Words to find it by."),
        click.option("--category", metavar="WORD", help="A group of your own, such as testing."),
        click.option(
            "--severity",
            type=click.Choice(_SEVERITIES, case_sensitive=False),
            help="How much it matters.",
        ),
        click.option("--scope", help="user, repository (this one), or another's path or name."),
        click.option(
            "--type", type=click.Choice(KINDS, case_sensitive=False), help="The kind of note."
        ),
    ):
        command = option(command)
    return command


_expires_option = click.option("--expires", metavar="TIME", help="12h, 7d, 2031-03-01 or never.")
_expired_option = click.option("--expired", is_flag=True, help="Expired notes too.")


def _given(flags: dict[str, Any]) -> dict[str, Any]:
    return {name: storable(value) for name, value in flags.items() if value is not None}


def _scopes(db: Database, options: Options, scope: str) -> tuple[int | None, ...]:
    """The first is where a new note goes."""
    if scope.lower() in ("user", "global"):
        return (None,)
    place = options.place if scope.lower() in ("repository", "repo") else options.place_of(scope)
    return (repository_id(db, place), *repository_ids(db, place))


def _fields(db: Database, options: Options, flags: dict[str, Any]) -> dict[str, Any]:
    fields = _given(flags)
    if "scope" in fields:
        fields["repository_id"] = _scopes(db, options, fields.pop("scope"))[0]
    if "expires" in fields:
        fields["expires_at"] = parse_expiry(fields.pop("expires"))
    return fields


def _reach(db: Database, options: Options, expired: bool, flags: dict[str, Any]) -> Reach:
    having = _given(flags)
    scope, tags = having.pop("scope", None), tags_in(having.pop("tags", ""))
    reach = Reach(_scopes(db, options, scope)) if scope else Reach.of(db, options.place)
    return replace(reach, having=having, tags=tags, expired=expired)


def _writer(options: Options) -> Writer:
    return person_at(database(), options.place)


def _report(output: str, about: Note, words: str) -> None:
    if output == "json":
        say_json(about.as_json())
    else:
        say(words)


def _list(notes: list[Note], output: str, empty: str) -> None:
    if output == "json":
        return say_json([each.as_json() for each in notes])
    rows = (
        (n.id, ", ".join(n.labels), n.scope, n.author, " ".join(n.content.split())) for n in notes
    )
    say_table(rows, empty)


@click.group(invoke_without_command=True)
@json_option
@click.pass_context
def memory(context: click.Context, output: str) -> None:
    """Notes that outlive a session. With no verb, those in reach here. An ID may be a prefix."""
    if not pass_to_verb(context, output=output):
        context.invoke(list_, output=output)


@memory.command()
@click.argument("text", nargs=-1, required=True)
@_expires_option
@_field_options
@click.pass_obj
def write(options: Options, /, text: tuple[str, ...], output: str, **flags: Any) -> None:
    """Write a note, and print its id. By default it is a fact about this repository."""
    writer = _writer(options)
    written = writer.write(content=" ".join(text), **_fields(writer.db, options, flags))
    _report(output, written, written.id)


@memory.command()
@click.argument("id")
@click.argument("text", nargs=-1)
@_expires_option
@_field_options
@click.pass_obj
def update(options: Options, /, id: str, text: tuple[str, ...], output: str, **flags: Any) -> None:
    """Change a note's text or fields. What it was stays in its history."""
    writer, content = _writer(options), " ".join(text) if text else None
    if not (fields := _fields(writer.db, options, flags | {"content": content})):
        raise UsageError("Give the note's new text, or an option to change.")
    updated = writer.update(id, **fields)
    _report(output, updated, f"Updated {updated.id}.")


@memory.command()
@click.argument("words", nargs=-1, required=True)
@count_option("--limit", "Only the best N.", PAGE, least=1)
@_expired_option
@_field_options
@click.pass_obj
def search(
    options: Options,
    /,
    words: tuple[str, ...],
    limit: int,
    expired: bool,
    output: str,
    **flags: Any,
) -> None:
    """Find notes, best first."""
    reach = _reach(db := database(), options, expired, flags)
    _list(search_notes(db, reach, storable(" ".join(words)), note, limit), output, "No matches.")


@memory.command("list")
@click.option("--playbook", is_flag=True, help="Only the promoted ones.")
@count_option("--limit", "Only the newest N.", least=1)
@_expired_option
@_field_options
@click.pass_obj
def list_(
    options: Options, /, playbook: bool, limit: int | None, expired: bool, output: str, **flags: Any
) -> None:
    """List your notes and this repository's, newest first."""
    reach = _reach(db := database(), options, expired, flags)
    is_narrowed = playbook or _given(flags)
    empty = "No note matches." if is_narrowed else "No notes yet. `neo memory write TEXT` adds one."
    _list(list_notes(db, reach, limit or -1, playbook), output, empty)


@memory.command()
@click.argument("id")
@json_option
def show(id: str, output: str) -> None:
    """Show a note whole, with its history."""
    found = find_note(db := database(), id)
    changes = history_of(db, found)
    if output == "json":
        return say_json(found.as_json() | {"history": [each.as_json() for each in changes]})
    facts = [found.id, *found.labels, found.scope, f"by {found.author}", age(found.created_at)]
    facts += [found.category, found.tags, found.source and f"from {found.source}"]
    history = [
        f"{age(change.at)}, {change.author} changed {name}. It was: {one_line(str(value), 2_000)}"
        for change in changes
        for name, value in change.as_json()["was"].items()
    ]
    parts = [" · ".join(filter(None, facts)), found.content, "\n".join(history)]
    say("\n\n".join(filter(None, parts)))


@memory.command()
@click.argument("id")
@json_option
@click.pass_obj
def forget(options: Options, id: str, output: str) -> None:
    """Remove a note and its history, for good."""
    forgotten = _writer(options).forget(id)
    _report(output, forgotten, f"Forgot {forgotten.id}: {one_line(forgotten.content, 80)}")


@memory.command()
@click.argument("id")
@click.option("--undo", is_flag=True, help="Take it out again.")
@json_option
@click.pass_obj
def promote(options: Options, id: str, undo: bool, output: str) -> None:
    """Put a note in the playbook, which every session and run in its scope starts with."""
    moved = _writer(options).update(id, promoted=not undo)
    where = "out of" if undo else "in"
    _report(output, moved, f"{moved.id} is {where} the playbook: {one_line(moved.content, 80)}")
    if moved.expired and not undo:
        note(
            f"It has expired, so it will not load. `neo memory update {moved.id} --expires never`."
        )


@memory.command()
@_field_options
@click.pass_obj
def stats(options: Options, /, output: str, **flags: Any) -> None:
    """Count your notes and this repository's."""
    notes = list_notes(db := database(), _reach(db, options, True, flags))
    live = [each for each in notes if not each.expired]
    states = {"playbook": sum(each.promoted for each in live), "expired": len(notes) - len(live)}
    types, scopes = Counter(each.type for each in live), Counter(each.scope for each in live)
    if output == "json":
        counts = {"total": len(live), "by_type": types, "by_scope": scopes, **states}
        return say_json(counts | {"embeddings": meaning.installed()})
    say(f"{counted(len(live), 'note')}, searched by words{' and meaning' * meaning.installed()}")
    rows = (*types.items(), *scopes.items(), *states.items())
    say_table(((name, f"{count:,}") for name, count in rows), "")
