"""Record and check which of a repository's sensitive settings the user trusts, by their values."""

import json
import re
import time
from collections.abc import Mapping
from typing import Any

from msgspec.structs import replace

from neo_tui.config.errors import ConfigError
from neo_tui.config.layers import Config, Values, load_config
from neo_tui.config.paths import Project

# How other tools write a rule. Here it would match nothing, and so forbid nothing.
_FOREIGN_RULE = re.compile(r"\w+\(.*\)|(?!mcp:).*:\*|mcp__.*")


def load_trusted_config(project: Project, flags: Values | None = None) -> Config:
    config = load_config(project, flags, lambda asked: is_trusted(project, asked))
    _check_rules(config)
    return _without_bad_servers(config) if config.settings.mcp else config


def is_trusted(project: Project, settings: Mapping[str, Any]) -> bool:
    from neo_tui.safety.consents import read_consents  # Most starts have nothing to trust.

    return set(format_trust_lines(settings)) <= set(read_consents(project, "trust"))


def format_trust_lines(settings: Mapping[str, Any]) -> list[str]:
    """Format each setting as one ASCII line, so that nothing in it is hidden from the user."""
    return [
        f"{json.dumps(name)[1:-1]}: {json.dumps(value, sort_keys=True)}"
        for name, value in settings.items()
    ]


def save_trust(project: Project, settings: Mapping[str, Any]) -> None:
    """Add settings to those already trusted, since branches and folders differ in theirs."""
    from neo_tui.safety.commands.workspace_code import key_of_servers, save_code_approvals
    from neo_tui.safety.consents import update_consents

    update_consents(project, "trust", lambda agreed: (*agreed, *format_trust_lines(settings)))
    if any(name.startswith("mcp.") for name in settings):  # This approves their code too.
        save_code_approvals(project, {key_of_servers(project): time.time_ns()})


def revoke_trust(project: Project) -> None:
    from neo_tui.safety.consents import update_consents

    update_consents(project, "trust", lambda _: ())
    update_consents(project, "code", lambda _: ())


def _check_rules(config: Config) -> None:
    for kind in ("allow", "ask", "deny"):
        for rule in filter(_FOREIGN_RULE.fullmatch, getattr(config.settings.permissions, kind)):
            raise ConfigError(
                f"The rule `{rule}` in permissions.{kind} would match nothing. Write a command's "
                "first words (`git push`), a tool's name (`write_file`), or `mcp:server/tool`."
            )


def _without_bad_servers(config: Config) -> Config:
    """Drop invalid MCP servers at load time, so that no literal secret is saved with a run."""
    from neo_tui.safety.mcp_entries import find_entry_error

    servers, problems = {}, list(config.problems)
    for name, server in config.settings.mcp.items():
        if fault := find_entry_error(name, server):
            problems.append(f"The MCP server {name} is off: {fault}")
        else:
            servers[name] = server
    settings = replace(config.settings, mcp=servers)
    return replace(config, settings=settings, problems=tuple(problems))
