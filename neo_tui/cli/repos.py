"""`neo repos` and its verbs."""

import os
from pathlib import Path

import click

from neo_tui.cli.output import json_option, pass_to_verb, say, say_json, say_table
from neo_tui.cli.root import Options, database
from neo_tui.config.errors import UsageError
from neo_tui.config.paths import abbreviate
from neo_tui.store.repositories import listed_repositories, repository_id, set_listed


def _as_json(path: Path) -> dict[str, object]:
    return {"name": path.name, "path": str(path), "exists": path.is_dir()}


def _report(output: str, verb: str, path: Path) -> None:
    if output == "json":
        say_json(_as_json(path))
    else:
        say(f"{verb} {abbreviate(path)}")


@click.group(invoke_without_command=True)
@json_option
@click.pass_context
def repos(context: click.Context, output: str) -> None:
    """List the repositories that neo has worked in or was told of. --repo takes their names."""
    if pass_to_verb(context, output=output):
        return None
    found = listed_repositories(database())
    if output == "json":
        return say_json(list(map(_as_json, found)))
    rows = ((path.name, abbreviate(path) + " (gone)" * (not path.is_dir())) for path in found)
    say_table(rows, "No repositories yet. `neo repos add` adds this one.")


@repos.command()
@click.argument("path", default=".")
@json_option
@click.pass_obj
def add(options: Options, path: str, output: str) -> None:
    """Add the repository at PATH, or this one."""
    if (place := options.place_of(path)).git_dir is None:
        raise UsageError(f"{abbreviate(place.root)} is not a git repository. Run `git init` there.")
    repository_id(db := database(), place)
    set_listed(db, place.repository, True)
    _report(output, "Added", place.repository)


@repos.command()
@click.argument("repo")
@json_option
@click.pass_obj
def remove(options: Options, repo: str, output: str) -> None:
    """Take a repository off the list, by its name or path. Nothing is deleted."""
    path = (options.folder / os.path.expanduser(repo)).resolve()  # noqa: PTH111
    listed = listed_repositories(db := database())
    found = [path] if path in listed else [each for each in listed if each.name == repo]
    if len(found) != 1:
        raise UsageError(f"{repo!r} does not name one repository. Give its path in `neo repos`.")
    set_listed(db, found[0], False)
    _report(output, "Removed", found[0])
