"""The options that commands share, and the project and database that a command works on."""

from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import click
from click.core import ParameterSource

from neo_tui.config.errors import UsageError
from neo_tui.config.paths import Project
from neo_tui.config.programs import ignore_libraries_in

if TYPE_CHECKING:
    from neo_tui.store.database import Database

CommandT = TypeVar("CommandT", bound=Callable[..., Any])

MAX_COUNT = 10**9
# The settings of a command whose arguments are prose, in which a word may start with a dash.
FREE_TEXT = {"ignore_unknown_options": True, "help_option_names": ["--help"]}


class GlobalOptions(NamedTuple):
    """The options that are typed before a command's name."""

    folder: Path
    model: str | None
    yolo: bool
    plain: bool

    @property
    def project(self) -> Project:
        project = Project.at(self.folder)
        ignore_libraries_in(project.root)
        return project

    def find_project(self, repo: str) -> Project:
        """Find a project by its path, or by its name in `neo repos`."""
        from neo_tui.store.repositories import find_project

        return find_project(open_database(), self.folder, repo)


def open_database() -> "Database":
    """Open the database, which is closed when the command ends."""
    from neo_tui.store.database import connect

    return click.get_current_context().with_resource(closing(connect()))


def json_option(command: CommandT) -> CommandT:
    """Add the option `--json`, also spelt `--output json`. `output_format` returns the choice."""
    formats = click.Choice(["text", "json", "stream-json"])
    spelt_out = click.option(
        "--output", type=formats, hidden=True, expose_value=False, callback=_save_format
    )
    flag = click.option(
        "--json", "output", flag_value="json", expose_value=False, help="Print JSON."
    )
    return flag(spelt_out(command))


def _save_format(context: click.Context, _: click.Parameter, name: str | None) -> None:
    """Save the format in `meta`, which a group shares with its subcommands."""
    if name == "stream-json" and context.parent:
        raise UsageError("Only `neo -p` prints stream-json. Use --json.")
    if name:
        context.meta["output"] = name


def output_format() -> str:
    return str(click.get_current_context().meta.get("output", "text"))


def count_option(
    flag: str, help: str, default: int | None = None, least: int = 0, most: int = MAX_COUNT
) -> Callable[[CommandT], CommandT]:
    def number(text: str | int) -> int:
        with suppress(ValueError):
            if least <= int(text) <= most:
                return int(text)
        raise click.BadParameter(f"give a whole number from {least} to {most:,}.")

    usual = f" Default: {default}." if default else ""
    return click.option(flag, type=number, default=default, metavar="N", help=help + usual)


def command_group(help: str, default: str = "list") -> click.Group:
    """Return a group that runs its `default` subcommand if none is typed."""

    @click.group(help=help, invoke_without_command=True)
    @json_option
    @click.pass_context
    def group(context: click.Context) -> None:
        if not pass_to_subcommand(context):
            context.invoke(group.commands[default])

    return group


def pass_to_subcommand(context: click.Context, **options: object) -> bool:
    """Pass the options typed before a subcommand on to it. Return False if there is none."""
    if not (verb := context.invoked_subcommand):
        return False
    group = context.command
    assert isinstance(group, click.Group)
    taken = {"output", *options} & {param.name for param in group.commands[verb].params}
    for param in group.params:
        source = context.get_parameter_source(param.name or "")
        if source is ParameterSource.COMMANDLINE and param.name not in taken:
            command = f"{context.command_path} {verb}"
            raise UsageError(f"{param.opts[0]} has no effect before `{verb}`. See `{command} -h`.")
    context.default_map = {verb: options}
    return True
