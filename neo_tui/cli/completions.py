"""`neo completions`."""

import click
from click.shell_completion import get_completion_class

from neo_tui.cli.output import json_option, print_json, print_text
from neo_tui.cli.root import neo


@click.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"], case_sensitive=False))
@json_option
def completions(shell: str, output: str) -> None:
    """Print the script with which SHELL completes neo's commands and options.

    \b
    In ~/.bashrc:      eval "$(neo completions bash)"
    In ~/.zshrc:       eval "$(neo completions zsh)"
    In config.fish:    neo completions fish | source
    """
    completer = get_completion_class(shell)
    assert completer
    script = completer(neo, {}, "neo", "_NEO_COMPLETE").source()
    if output == "json":
        return print_json({"shell": shell, "script": script})
    print_text(script)
