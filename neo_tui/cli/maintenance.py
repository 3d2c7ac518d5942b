"""`neo repos` and `neo repair`: keep the list of repositories and the database in order."""

import os
from pathlib import Path

import click

from neo_tui.cli.options import GlobalOptions, json_option, open_database, pass_to_subcommand
from neo_tui.cli.output import print_list, print_result
from neo_tui.config.errors import UsageError
from neo_tui.config.format import pluralize
from neo_tui.config.paths import abbreviate
from neo_tui.store.database import database_path
from neo_tui.store.repositories import listed_repositories, repository_id, set_listed


def _as_json(path: Path) -> dict[str, object]:
    return {"name": path.name, "path": str(path), "exists": path.is_dir()}


def _format_row(path: Path) -> tuple[str, ...]:
    return path.name, abbreviate(path) + ("" if path.is_dir() else " (gone)")


@click.group(invoke_without_command=True)
@json_option
@click.pass_context
def repos(context: click.Context) -> None:
    """List the repositories that neo has worked in or was told of. --repo takes their names."""
    if not pass_to_subcommand(context):
        empty = "No repositories yet. `neo repos add` adds this one."
        print_list(listed_repositories(open_database()), _as_json, _format_row, empty)


@repos.command()
@click.argument("path", default=".")
@json_option
@click.pass_obj
def add(options: GlobalOptions, path: str) -> None:
    """Add the repository at PATH, or this one."""
    if (project := options.find_project(path)).git_dir is None:
        raise UsageError(
            f"{abbreviate(project.root)} is not a git repository. Run `git init` there."
        )
    repository_id(db := open_database(), project)
    set_listed(db, project.repository, True)
    print_result(_as_json(project.repository), f"Added {abbreviate(project.repository)}")


@repos.command()
@click.argument("repo")
@json_option
@click.pass_obj
def remove(options: GlobalOptions, repo: str) -> None:
    """Take a repository off the list, by its name or path. Nothing is deleted."""
    path = (options.folder / os.path.expanduser(repo)).resolve()  # noqa: PTH111
    listed = listed_repositories(db := open_database())
    found = [path] if path in listed else [each for each in listed if each.name == repo]
    if len(found) != 1:
        raise UsageError(f"{repo!r} does not name one repository. Give its path in `neo repos`.")
    set_listed(db, found[0], False)
    print_result(_as_json(found[0]), f"Removed {abbreviate(found[0])}")


@click.command()
@json_option
def repair() -> None:
    """Rebuild a damaged database from all that can still be read, and keep the damaged file."""
    from neo_tui.session.recovery import recover_database

    done, name = recover_database(), abbreviate(database_path())
    if not done:
        data: dict[str, object] = {"damaged": False, "kept": None, "saved": {}, "lost": []}
        return print_result(data, f"{name} is not damaged. Nothing was changed.")
    saved = (pluralize(count, noun.removesuffix("s")) for noun, count in done.counts.items())
    lines = [
        f"Recovered {name}, with {', '.join(saved)}.",
        *(done.losses or ["Nothing was lost."]),
        f"The damaged file is kept as {abbreviate(done.kept)}. Delete it when you are satisfied.",
    ]
    data = {"damaged": True, "kept": str(done.kept), "saved": done.counts, "lost": done.losses}
    print_result(data, lines)
