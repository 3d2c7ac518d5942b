"""`neo trust`."""

from typing import Any

import click

from neo_tui.chat.startup import StartupOptions
from neo_tui.cli.output import json_option, print_json, print_text
from neo_tui.cli.root import GlobalOptions
from neo_tui.config.layers import load_config
from neo_tui.config.paths import Project
from neo_tui.runs.pipeline.registry import PipelineRegistry
from neo_tui.safety.consents import outside_consents
from neo_tui.safety.trust import format_trust_lines, revoke_trust, save_trust
from neo_tui.skill.definitions import load_skills


@click.command()
@click.option("--revoke", is_flag=True, help="Forget all that was trusted in this repository.")
@json_option
@click.pass_obj
def trust(options: GlobalOptions, revoke: bool, output: str) -> None:
    """Let this repository's settings and definitions widen what neo does, until they change."""
    project = options.project
    settings = {} if revoke else _find_untrusted(project)
    if revoke:
        revoke_trust(project)
    elif settings:
        save_trust(project, settings)
    if output == "json":
        print_json({"trusted": settings})
    elif settings:
        print_text("\n  ".join(["Trusted until they change:", *format_trust_lines(settings)]))
    else:
        print_text("Nothing here is trusted now." if revoke else "Nothing here needs trust.")


def _find_untrusted(project: Project) -> dict[str, Any]:
    waiting, registry = dict(load_config(project).withheld), PipelineRegistry(project)
    for pipeline in registry.load_all()[0]:
        waiting |= pipeline.needs_trust
    waiting |= registry.roles.needs_trust
    for wanted in (
        StartupOptions.at(project).pipeline_overrides(load_skills(project).found).values()
    ):
        waiting |= wanted
    return waiting | outside_consents(load_config(project, trusted=lambda _: True).settings.hooks)
