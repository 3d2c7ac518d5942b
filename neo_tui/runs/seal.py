"""Runs that lack some of what the person allowed for their own work.

A sealed run acts on other people's words. One that cannot push acts on the person's, so it loses
only what would let a command out of the sandbox, or give it their logins.
"""

import re

from msgspec.structs import replace

from neo_tui.config.settings import HookSettings, SandboxSettings, Settings
from neo_tui.role.definitions import OUTSIDE, Role
from neo_tui.runs.brief import Brief

# A whole MCP server may have a tool that pushes, so only a tool that is named in full counts.
_HARMLESS = re.compile(r"fetch|(host|port|private):.+|mcp:[\w.-]+/[\w.-]+")


def narrowed(brief: Brief) -> Brief:
    if brief.order.sealed:
        return replace(
            brief, settings=sealed_settings(brief.settings), role=sealed_role(brief.role)
        )
    if brief.order.cannot_push:
        allow = tuple(filter(allows_no_push, brief.settings.permissions.allow))
        return replace(brief, settings=_confined(brief.settings, allow))
    return brief


def allows_no_push(rule: str) -> bool:
    return bool(_HARMLESS.fullmatch(rule))


def sealed_settings(settings: Settings) -> Settings:
    """A hook would run its files unconfined."""
    return replace(
        _confined(settings, allow=()),
        runs=replace(settings.runs, copy=()),
        web_search=False,
        mcp={},
        hooks=HookSettings(),
    )


def sealed_role(role: Role) -> Role:
    """A subagent would bring its own tools, and a note would outlast the run."""
    barred = (*OUTSIDE, "agent", "ask", "memory")
    return replace(role, tools=tuple(tool for tool in role.tools if tool not in barred))


def _confined(settings: Settings, allow: tuple[str, ...]) -> Settings:
    """Hosts and ports stay, for its setup and its tests."""
    return replace(
        settings,
        permissions=replace(settings.permissions, allow=allow),
        sandbox=SandboxSettings(settings.sandbox.hosts, settings.sandbox.ports),
    )
