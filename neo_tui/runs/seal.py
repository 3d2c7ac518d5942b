"""A sealed run acts on other people's words, so it lacks what the person allowed for their own."""

from msgspec.structs import replace

from neo_tui.config.settings import HookSettings, SandboxSettings, Settings
from neo_tui.role.definitions import OUTSIDE, Role


def sealed_settings(settings: Settings) -> Settings:
    """Hosts and ports stay, for its setup and its tests. A hook would run its files unconfined."""
    return replace(
        settings,
        permissions=replace(settings.permissions, allow=()),
        sandbox=SandboxSettings(settings.sandbox.hosts, settings.sandbox.ports),
        runs=replace(settings.runs, copy=()),
        web_search=False,
        mcp={},
        hooks=HookSettings(),
    )


def sealed_role(role: Role) -> Role:
    """A subagent would bring its own tools, and a note would outlast the run."""
    barred = (*OUTSIDE, "agent", "ask", "memory")
    return replace(role, tools=tuple(tool for tool in role.tools if tool not in barred))
