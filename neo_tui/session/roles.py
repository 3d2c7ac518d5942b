"""Load a project's roles, checking them against the available tools."""

from collections.abc import Collection

from neo_tui.config.paths import Project
from neo_tui.role.discovery import Roles, find_roles
from neo_tui.safety.trust import is_trusted


def load_roles(project: Project) -> Roles:
    return find_roles(project, _tool_names, lambda wanted: is_trusted(project, wanted))


def _tool_names() -> Collection[str]:
    from neo_tui.session.tools import tool_factories  # It is slow, and few files name tools.

    return tool_factories()
