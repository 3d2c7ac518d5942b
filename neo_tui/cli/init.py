"""`neo init`."""

from pathlib import Path

import click

from neo_tui.cli.output import json_option, print_json, print_text
from neo_tui.cli.root import GlobalOptions
from neo_tui.config.errors import NeoError
from neo_tui.config.paths import abbreviate

TEMPLATE = """\
# neo's settings for this repository. All are optional: uncomment what you need.

# model: opus  # or sonnet, haiku, or a model's id

# Tool names and the first words of commands.
# permissions:
#   ask: [npm publish]
#   deny: [git push --force]

# What sandboxed commands get without a question. This waits for `neo trust`.
# sandbox:
#   hosts: [example.com]
#   ports: [5432]

# Background runs work in a fresh clone. This readies it, and waits for `neo trust`.
# runs:
#   setup: make install
#   copy: [.env.test]

# Your own slash commands.
# phases:
#   changelog:
#     description: Describe this branch in the changelog
#     prompt: Add an entry to CHANGELOG.md for the changes on this branch.
"""
NEXT_STEPS = """\
Next:
  Uncomment what you need in neo.yaml, and commit it.
  Say in AGENTS.md how to build and test this project.
  Put your own agents and pipelines in .neo/agents/ and .neo/pipelines/.
  Run `neo doctor` to check this machine, then `neo` to start."""


@click.command()
@json_option
@click.pass_obj
def init(options: GlobalOptions, output: str) -> None:
    """Write a commented neo.yaml at the top of this repository, unless there is one."""
    path, created = options.project.root / "neo.yaml", True
    try:
        _write_template(path)
    except FileExistsError:
        created = False
    except OSError as error:
        raise NeoError(f"Cannot write {abbreviate(path)}: {error.strerror}.") from None
    if output == "json":
        return print_json({"path": str(path), "created": created})
    name = abbreviate(path)
    print_text(
        f"Wrote {name}.\n\n{NEXT_STEPS}"
        if created
        else f"{name} is already there, and is unchanged."
    )


def _write_template(path: Path) -> None:
    file = path.open("x", encoding="utf-8")
    try:
        with file:
            file.write(TEMPLATE)
    except OSError:
        path.unlink()  # An empty file would pass for the person's own next time.
        raise
