"""`neo repos` and its verbs."""

import os
from pathlib import Path

import click

from neo_tui.cli.output import json_option, pass_to_subcommand, print_json, print_table, print_text
from neo_tui.cli.root import GlobalOptions, open_database
from neo_tui.config.errors import UsageError
from neo_tui.config.paths import abbreviate
from neo_tui.store.repositories import listed_repositories, repository_id, set_listed


def _as_json(path: Path) -> dict[str, object]:
    return {"name": path.name, "path": str(path), "exists": path.is_dir()}


def _print_result(output: str, verb: str, path: Path) -> None:
    if output == "json":
        print_json(_as_json(path))
    else:
        print_text(f"{verb} {abbreviate(path)}")


@click.group(invoke_without_command=True)
@json_option
@click.pass_context
def repos(context: click.Context, output: str) -> None:
    """List the repositories that neo has worked in or was told of. --repo takes their names."""
    if pass_to_subcommand(context, output=output):
        return None
    found = listed_repositories(open_database())
    if output == "json":
        return print_json(list(map(_as_json, found)))
    rows = ((path.name, abbreviate(path) + ("" if path.is_dir() else " (gone)")) for path in found)
    print_table(rows, "No repositories yet. `neo repos add` adds this one.")


@repos.command()
@click.argument("path", default=".")
@json_option
@click.pass_obj
def add(options: GlobalOptions, path: str, output: str) -> None:
    """Add the repository at PATH, or this one."""
    if (project := options.place_of(path)).git_dir is None:
        raise UsageError(
            f"{abbreviate(project.root)} is not a git repository. Run `git init` there."
        )
    repository_id(db := open_database(), project)
    set_listed(db, project.repository, True)
    _print_result(output, "Added", project.repository)


@repos.command()
@click.argument("repo")
@json_option
@click.pass_obj
def remove(options: GlobalOptions, repo: str, output: str) -> None:
    """Take a repository off the list, by its name or path. Nothing is deleted."""
    path = (options.folder / os.path.expanduser(repo)).resolve()  # noqa: PTH111
    listed = listed_repositories(db := open_database())
    found = [path] if path in listed else [each for each in listed if each.name == repo]
    if len(found) != 1:
        raise UsageError(f"{repo!r} does not name one repository. Give its path in `neo repos`.")
    set_listed(db, found[0], False)
    _print_result(output, "Removed", found[0])
