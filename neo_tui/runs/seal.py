"""Runs that lack some of what the person allowed for their own work.

A sealed run acts on other people's words. One that cannot push acts on the person's, so it loses
only what would let a command out of the sandbox, or give it their logins.
"""

import os
import re
from contextlib import suppress
from urllib.parse import urlsplit

from msgspec.structs import replace

from neo_tui.config.settings import HookSettings, SandboxSettings, Settings
from neo_tui.role.definitions import OUTSIDE, Role
from neo_tui.runs.brief import Brief
from neo_tui.safety.needs import Needs, need_to_reach

# A whole MCP server may have a tool that pushes, so only a tool that is named in full counts.
_HARMLESS = re.compile(r"fetch|(host|port|private):.+|mcp:[\w.-]+/[\w.-]+")
_REGISTRIES = (
    *("pypi.org", "files.pythonhosted.org", "conda.anaconda.org", "repo.anaconda.com"),
    *("registry.npmjs.org", "registry.yarnpkg.com", "repo.yarnpkg.com", "jsr.io", "npm.jsr.io"),
    *("index.crates.io", "static.crates.io", "proxy.golang.org", "sum.golang.org"),
    *("rubygems.org", "index.rubygems.org", "repo.packagist.org", "api.nuget.org"),
    *("repo.maven.apache.org", "repo1.maven.org", "plugins.gradle.org"),
    *("plugins-artifacts.gradle.org", "repo.hex.pm", "pub.dev"),
)
_MIRROR_VARIABLE = re.compile(
    r"(PIP|UV)_(EXTRA_)?INDEX_URL|UV_(DEFAULT_)?INDEX|NPM_CONFIG_REGISTRY|GOPROXY"
    r"|YARN_(REGISTRY|NPM_REGISTRY_SERVER)",
    re.IGNORECASE,
)


def narrowed(brief: Brief) -> Brief:
    if brief.order.sealed:
        start = replace(brief.start, borrows=False)
        return replace(resealed(brief), role=sealed_role(brief.role), start=start)
    if brief.order.cannot_push:
        allow = tuple(filter(allows_no_push, brief.settings.permissions.allow))
        return replace(brief, settings=_confined(brief.settings, allow))
    return brief


def resealed(brief: Brief) -> Brief:
    """Seal a stored brief's settings again: an older one may have the user's hosts and ports."""
    return replace(brief, settings=sealed_settings(brief.settings)) if brief.order.sealed else brief


def allows_no_push(rule: str) -> bool:
    return bool(_HARMLESS.fullmatch(rule))


def setup_needs(brief: Brief) -> Needs:
    """Return what a sealed run can reach only during set-up: the package registries.

    These are the public ones, those in `sealed.registries`, and the mirrors that the user's
    variables name. Any other run asks for each host.
    """
    if not brief.order.sealed:
        return Needs()
    needs = Needs(hosts=frozenset((*_REGISTRIES, *brief.settings.sealed.registries)))
    mirrors = " ".join(v for name, v in os.environ.items() if _MIRROR_VARIABLE.fullmatch(name))
    for address in re.findall(r"https?://[^\s,|]+", mirrors):
        with suppress(ValueError):  # The package manager will report a malformed address.
            url = urlsplit(address)
            port = url.port or (443 if url.scheme == "https" else 80)
            needs |= need_to_reach(url.hostname or "", port) or Needs()
    return needs


def sealed_settings(settings: Settings) -> Settings:
    """Replace all that the user allowed for their own work with their `sealed` settings."""
    sealed = settings.sealed
    return replace(
        settings,
        permissions=replace(settings.permissions, allow=()),
        sandbox=SandboxSettings(sealed.hosts, sealed.ports, sealed.paths, env=sealed.env),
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
